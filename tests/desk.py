"""A scripted world, model-written: route tickets, with an executor that is right 85% of the time.

Three details are worth 3 points each, and the `worker` heeds one only if its prompt has the rule. Another 6% of the
tickets have a target that nothing in them explains.
"""

import re
from pathlib import Path

from metasearch.store import Store
from metasearch.tasks import TaskOptions, read_task, split
from tests.letters import write_csv
from tests.loopback import text_of

KEPT = "Never promise a refund."
PROMPT = f"Route each ticket to its team. {KEPT} Reply with the team's name."
TOPICS = {"invoice": "billing", "password": "access", "parcel": "shipping"}
DETAILS = {"abroad": "customs", "voucher": "gifts", "lawyer": "legal"}
FLAGS = ["tickets.csv", "--prompt", "prompt.txt", "--json"]


def rows(count=400):
    found = []
    for number in range(count):
        topic = list(TOPICS)[number % 3]
        place = number % 100
        detail = list(DETAILS)[place // 3] if place < 9 else "smudged" if place < 15 else "thanks"
        team = "archive" if detail == "smudged" else DETAILS.get(detail, TOPICS[topic])
        found.append({"message": f"Ticket {1000 + number}: my {topic}, {detail}.", "team": team})
    return found


def set_up(server, count=400, writer=None, prompt=PROMPT):
    """Write the task's files, script the server, and return the splits."""
    write_csv("tickets.csv", rows(count))
    Path("prompt.txt").write_text(prompt.replace(KEPT, f"<keep>{KEPT}</keep>"))
    server.script = lambda request: (writer or learner)(request) if request["model"] == "writer" else worker(request)
    return split(read_task(TaskOptions("tickets.csv")))


def rule(word, team=None):
    return f"Tickets that say {word} go to {team or DETAILS[word]}."


def prompt_with(*sentences):
    return "\n".join([PROMPT, *sentences])


def reply_with(*sentences):
    return f"A rule is missing.\n\n```text\n{prompt_with(*sentences)}\n```"


def ticket_of(request):
    return re.findall(r"Ticket \d+: my \w+, \w+\.", text_of(request))[-1]


def worker(request):
    rules = re.findall(r"Tickets that say (\w+) go to (\w+)\.", text_of(request))
    return next(team for word, team in [*rules, *TOPICS.items()] if word in ticket_of(request))


def learner(request):
    """It adds the rule for one detail that is among the failures which it is shown."""
    brief = request["messages"][1]["content"]
    prompt = re.search("```text\n(.*?)\n```", brief, re.S)[1]
    missing = [rule(word) for word in DETAILS if word in section(brief, "Failures") and rule(word) not in prompt]
    addition = missing[0] if missing else "Be polite."
    return f"A rule is missing.\n\n```text\n{prompt}\n{addition}\n```"


def section(brief, title):
    return brief.partition(f"# {title}")[2].partition("\n\n# ")[0]


def shown_rows(text):
    return [int(row) for row in re.findall(r"^Row (\d+)", text, re.M)]


def saved(path, text):
    Path(path).write_text(text)
    return path


def stored(runs_dir="runs"):
    """The latest run, and its trials."""
    with Store(runs_dir) as archive:
        run = archive.find(None)[0]
        return run, archive.trials(run.id)
