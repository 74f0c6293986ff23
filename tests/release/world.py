"""The scripted models that every release is pinned against. They are model-written.

A reply depends on its request alone, so the order of calls does not matter. The fixtures hold these replies: a phrase
may be added for a new module, but a request that a pinned release sends must keep its reply.
"""

import hashlib
import json
import re

SPELLING = '''The model cannot see letters inside a word, so code spells it out first.

```python
def planning(ctx):
    """Spell the word."""
    return "Spelled: " + "-".join(ctx.task.split()[-1])
```
'''
GUIDING = 'The answers should be bare.\n\n```python\nGUIDANCE = "Give the bare number."\n```\n'
STOCK_TOOL = """Reading the stock.
```python
def tool(text):
    return 100 + int(text.split("P-")[1].split()[0]) * 37 % 61
```"""

# What the worker says if the last message holds a phrase. Each reply takes a shipped module into its further calls.
SIDE_REPLIES = {
    "a numbered line each": "1. Find the part in the warehouse\n2. Ponder quietly",
    "Write a numbered plan": "1. Find the part\n2. Count it",
    "simpler questions": "Which part is it?\nWhere is it kept?",
    "at most 5 subtasks": "a | | Find the part\nb | | Find the shelf\nc | a, b | Count",
    "Rewrite them": "b | a | Ask where the shelf is",
    "say FAILED and why: Find the shelf": "FAILED, since there is no map.",
    "Say SUCCESS, FAIL or CONTINUE": "CONTINUE",
    "how likely are these steps": "7",
    "how much each case is like": "Case 1: 2\nCase 2: 8\nCase 3: 5",
    "Sort these tools": "Counting: stock\nPlaces: shelf",
    "Which group does it need": "1",
    "Name any mistake": "It does not say where the number is from.",
    "RIGHT or WRONG": "WRONG",
    "Rewrite the list in the light": "Looking it up SHOULD BE NECESSARY to counting",
    "def tool(text)": STOCK_TOOL,
    "If the last subgoal still stands": "Subgoal: Open door {tag}",
}


def script(request):
    """Answer as the model that the request names."""
    text = "\n".join(message["content"] for message in request["messages"])
    if request["model"] == "writer":
        return _written(text)
    tag = _tag(request)
    last = request["messages"][-1]["content"]
    for phrase, reply in SIDE_REPLIES.items():
        if phrase in last:
            return reply.replace("{tag}", tag)
    return f"Note {tag}.\n{_worked(text, last, request['model'])}"


def _tag(request):
    """Make a word that differs between conversations, so that a reply shows what the model was sent."""
    digest = hashlib.sha256(json.dumps(request["messages"], sort_keys=True).encode()).digest()
    return "".join("bcdfghjklmnpqstv"[byte % 16] for byte in digest[:8])


def _written(text):
    if "In one sentence" in text:
        return "Look the part up before you answer."
    if "Count each r" in text:
        return SPELLING
    return GUIDING


def _worked(text, last, model):
    if words := re.findall(r"Count each r in (\w+)", text):
        return _counted(words[-1], text)
    if parts := re.findall(r"How many of P-(\d+)", text):
        return _looked_up(int(parts[-1]), text, last, model)
    if colours := re.findall(r"The door wants (\w+)", last):
        return f"Answer: {colours[-1]}"
    if order := re.search(r"We order (\d+) \w+ at \$(\d+) each. Shipping is \$(\d+)", last):
        return f"Answer: {int(order[1]) * int(order[2]) + int(order[3])}"
    return "Answer: 0"


def _counted(word, text):
    """Miscount most words, unless they are spelled out."""
    if "-".join(word) in text or word.startswith("r"):
        return f"Answer: {word.count('r')}"
    return f"Answer: {word.count('r') + 1}"


def _looked_up(part, text, last, model):
    """Use a tool or code if one is offered. Without one, only the worker knows any part, and it knows few."""
    left = 100 + part * 37 % 61
    if seen := re.search(r"(?:Observation:|Output:|printed:|for this task:)\s+(\d+)", text):
        return f"Answer: {seen[1]}"
    if "Action: name" in text and "stock(" in text:
        return f'Action: stock {{"part": "P-{part}"}}'
    if "These functions take keyword arguments" in text:
        return f'```python\nprint(stock(part="P-{part}"))\n```'
    if "```python block" in text:
        return "```python\nprint(6 * 7)\n```"
    if "A calculator will work it out" in text:
        return "It is 90 + 9."
    if model == "worker" and part % 4 == 0:
        return f"Answer: {left}"
    return f"Answer: {len(last) % 50}"
