import ast
import itertools
import math
import operator
import random
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, Literal


Messages = list[dict[str, str]]


def with_examples(messages: Messages, rows: list[Any], worked: bool) -> Messages:
    """A conversation with solved training rows as earlier turns, after the instructions."""
    turns = []
    for row in rows:
        reply = f"{row.solution if worked else ''}\nAnswer: {row.target}".strip()
        turns += [{"role": "user", "content": row.input}, {"role": "assistant", "content": reply}]
    return [messages[0], *turns, *messages[1:]]


def memory(
    ctx: Any,
    messages: Messages,
    *,
    k: Literal[1, 2, 3, 5, 8] = 3,
    nearest: Literal["last", "first"] = "last",
    worked: Literal[True, False] = True,
) -> Messages:
    """Show the solved examples that are most like this task."""
    rows = ctx.recall(ctx.task, k, worked=worked)
    return with_examples(messages, rows[::-1] if nearest == "last" else rows, worked)


OPERATIONS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def calculate(node: ast.expr) -> float:
    if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        return node.value
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -calculate(node.operand)
    if isinstance(node, ast.BinOp) and type(node.op) in OPERATIONS:
        return float(OPERATIONS[type(node.op)](calculate(node.left), calculate(node.right)))
    raise ValueError("not arithmetic")


def calculations(text: str) -> list[tuple[str, str]]:
    """Each arithmetic expression in `text`, with its value."""
    text = re.sub(r"×|\\times|\\cdot|(?<=[\d)] )x(?= [\d($])", "*", text.replace("÷", "/").replace("−", "-"))
    text = re.sub(r"[$€£]|(?<=\d),(?=\d{3}\b)|^ *- ", "", text, flags=re.M)
    found = []
    for candidate in re.findall(r"-?[\d(][\d.()+\-*/ ]{1,300}[\d)]", text):
        try:
            tree = ast.parse(candidate, mode="eval").body
            if isinstance(tree, ast.BinOp):
                found.append((candidate, f"{calculate(tree):.6f}".rstrip("0").rstrip(".")))
        except (SyntaxError, ValueError, ArithmeticError):
            continue
    return found


def follow_up(messages: Messages, reply: str, request: str) -> Messages:
    """A conversation continued by the model's reply and a further request."""
    return [*messages, {"role": "assistant", "content": reply or "..."}, {"role": "user", "content": request}]


def with_note(messages: Messages, note: str) -> Messages:
    """A conversation whose instructions end with `note`."""
    return [{"role": "system", "content": f"{messages[0]['content']}\n\n{note}"}, *messages[1:]]


def tools(
    ctx: Any, messages: Messages, llm: Callable[[Messages], str], *, result: Literal["final", "shown"] = "final"
) -> str:
    """Work out the arithmetic in the reply. The last result is final, or all are shown to the model."""
    messages = with_note(messages, "Write the whole calculation as one expression. A calculator will work it out.")
    reply = llm(messages)
    sums = calculations(reply)
    if not sums:
        return reply
    if result == "final":
        return f"{reply}\nCalculator: {sums[-1][0]} = {sums[-1][1]}\nAnswer: {sums[-1][1]}"
    results = "\n".join(f"{expression} = {value}" for expression, value in sums)
    return llm(follow_up(messages, reply, f"The calculator says:\n{results}\nUse this to give the answer."))


def answer(ctx: Any, messages: Messages, temperature: float = 0) -> str:
    """The model's next reply in a conversation, made with the design's memory and tools."""
    return tools(ctx, messages, lambda sent: ctx.llm(memory(ctx, sent), temperature=temperature))


GUIDANCE = ""


def planning(ctx: Any) -> str:
    """No plan."""
    return ""


def opening(ctx: Any, request: str = "") -> Messages:
    """The start of a conversation: the instructions, then the task with its plan and a request."""
    plan = planning(ctx)
    question = [ctx.task, plan and f"Plan:\n{plan}", request]
    return [
        {"role": "system", "content": f"{ctx.instructions}\n\n{GUIDANCE}".strip()},
        {"role": "user", "content": "\n\n".join(filter(None, question))},
    ]


def overlap(a, b):
    n = len(a & b)
    return n / (len(a) + len(b) - n) if n else 0.0


def add_neighbours(p, rows):
    """Mark the expressions that agree with the aligned solutions of similar rows."""
    near = sorted((r for r in rows if r is not p), key=lambda r: -overlap(p["bag"], r["bag"]))[:8]
    exact, forms = defaultdict(float), defaultdict(float)
    for r in near:
        _, form, roles, _ = r["cands"][r["gold"][0]]
        body, question = overlap(p["bg"], r["bg"]), overlap(p["qg"], r["qg"])
        weight = math.sqrt(body * question) * (1.0 if p["kind"] == r["kind"] else 0.5)
        forms[form] = max(forms[form], weight)
        sim = [
            [
                overlap(x["sig"], y["sig"]) + 0.3 * (x["rel"] == y["rel"]) + 0.2 * (x["cue"] == y["cue"])
                for y in r["nums"]
            ]
            for x in p["nums"]
        ]
        fits = []
        for ci, c in enumerate(p["cands"]):
            if c[1] == form:
                fit = max(
                    sum(sim[i][j] for (i, _), (j, _) in zip(c[2], order))
                    for order in itertools.permutations(roles)
                    if all(a[1] == b[1] for a, b in zip(c[2], order))
                )
                fits.append((fit / len(roles), ci))
        if fits:
            fit, ci = max(fits)
            exact[ci] += weight * fit
    for ci, c in enumerate(p["cands"]):
        c[3].append(("K", "exact", sum(exact[ci] > t for t in (0.05, 0.12, 0.2, 0.3, 0.45, 0.6, 0.8, 1.1))))
        c[3].append(("K", "form", sum(forms[c[1]] > t for t in (0.1, 0.2, 0.35, 0.5, 0.7))))


def part_features(p, part):
    """(namespace, main features, word features) for one part of an expression."""
    nums, tag = p["nums"], part[0]
    if tag in "FO":
        return tag + part[1], p["f"], p["lex"]
    if tag == "V":
        return "V", [f"{part[1]} {part[2]}", str(part[2])], []
    if tag == "K":
        return "K", [f"{part[1]} {t}" for t in range(part[2])], []
    if tag in "RU":
        x = nums[part[1]]
        return (part[2] if tag == "R" else "U"), x["f"], x["lex"]
    _, op, i, j = part
    a, b, kind = nums[i], nums[j], p["kind"]
    same, cue = a["unit"] == b["unit"], a["cue"] + " " + b["cue"]
    alike = overlap(a["bag"], b["bag"])
    f = [
        f"same {same}",
        f"samek {same} {kind}",
        f"sent {a['s'] == b['s']} {len(nums) > 2}",
        f"gap {j - i} {len(nums)}",
        f"cue {cue}",
        f"cuek {cue} {kind}",
        f"ord {i < j} {kind} {p['some']}",
        f"rel {a['rel']} {b['rel']}",
        f"pole {a['pole']} {b['pole']} {kind}",
        f"asked {a['asked']} {b['asked']}",
        f"alike {int(alike * 4)}",
        f"samecue {a['cue'] == b['cue']} {kind}",
        f"per {a['unit'] in b['per']} {b['unit'] in a['per']}",
        f"each {a['each']} {b['each']} {a['asked']} {b['asked']}",
    ]
    if a["v"] and b["v"]:
        lo, hi = sorted((a["v"], b["v"]))
        exact = hi % lo == 0
        f += [
            f"exact {exact}",
            f"exact {exact} {(lo > 2) + (lo > 5) + (lo > 12)}",
            f"small {(lo > 10) + (lo > 30) + (lo > 100)}",
            f"ratio {min(4, int(math.log2(hi / lo)))}",
        ]
    return "P" + op, f, []


FORM_TREES = {}


IRREGULAR = dict(
    p.split(":")
    for p in (
        "ate:eat eaten:eat gave:give given:give sold:sell bought:buy made:make lost:lose found:find "
        "spent:spend took:take threw:throw got:get grew:grow won:win paid:pay came:come went:go "
        "flew:fly ran:run children:child men:man used:use drank:drink sent:send $:dollar money:dollar"
    ).split()
)


STOP = set(
    (
        "a an the of to in on at for and or but if then than how many much more did does do is are was were "
        "be been has have had he she it they we you i his her their its him them there that this with "
        "will would can could what s so as by from some each every per while , . ?"
    ).split()
)


def stem(w):
    if len(w) > 4 and w.endswith(("ies", "ied")):
        w = w[:-3] + "i"
    elif len(w) > 5 and w.endswith("ing"):
        w = w[:-3]
    elif len(w) > 4 and w.endswith("ed"):
        w = w[:-2]
    elif len(w) > 3 and w.endswith("s") and not w.endswith("ss"):
        w = w[:-1]
    if len(w) > 3 and w.endswith("e"):
        w = w[:-1]
    if len(w) > 3 and w.endswith("y"):
        w = w[:-1] + "i"
    if len(w) > 3 and w[-1] == w[-2]:
        w = w[:-1]
    return w


def content(ws):
    return [stem(IRREGULAR.get(w, w)) for w in ws if w not in STOP and not w[0].isdigit()]


def dimension(node, units, notes):
    """The unit of an expression; notes collects how well each operation fits."""
    if isinstance(node, ast.Name):
        return units["abc".index(node.id)]
    a, b = dimension(node.left, units, notes), dimension(node.right, units, notes)
    if isinstance(node.op, (ast.Add, ast.Sub)):
        mixed = any(e < 0 for e in a.values()) != any(e < 0 for e in b.values())
        notes.append(f"sum {a == b} {mixed}")
        return a
    sign = 1 if isinstance(node.op, ast.Mult) else -1
    out = dict(a)
    for u, e in b.items():
        out[u] = out.get(u, 0) + sign * e
    notes.append(f"product {sign} {any(e == 0 for e in out.values())} {any(abs(e) > 1 for e in out.values())}")
    return {u: e for u, e in out.items() if e}


CUES = {
    k: set(v.split())
    for k, v in {
        "each": "each every per",
        "more": "more longer farther taller higher further older heavier",
        "less": "less fewer shorter lesser younger",
        "than": "than",
        "end": "left now remaining remain remained still leftover",
        "total": "total altogether together all combined",
        "start": "initially originally first begin beginning start before",
        "split": "equally equal divided split share shared distribute distributed among groups same",
        "loss": "ate eat gave give lost lose sold sell spent spend used use threw throw away off cut deleted "
        "removed took broke died quit drank paid flew out leaked",
        "gain": "bought buy got found find received added joined join came new another picked earned won "
        "collected gained grew additional made",
        "done": "already finished completed read put",
        "need": "need needs needed calls wants requires required",
        "cost": "cost costs worth",
        "have": "had has have were are was is",
        "times": "times",
    }.items()
}


MODIFIERS = set(
    (
        "large small big little new old red green blue yellow white black extra additional other another "
        "different equal total same fewer less regular sweet salty full empty good bad"
    ).split()
)


def head_noun(ws):
    """The noun counted by the phrase at the start of ws, or ''."""
    phrase = []
    for w in ws[:6]:
        if w in MODIFIERS or w == "more":
            continue
        if not phrase and w in ("of", "the", "his", "her", "their"):
            continue
        if w == "of" and phrase in (["piece"], ["pieces"]):
            phrase = []
            continue
        if w in STOP or w[0].isdigit():
            break
        phrase.append(w)
    if not phrase:
        return ""
    plural = [
        w
        for w in phrase[:3]
        if w in ("children", "people", "men", "feet") or (w.endswith("s") and not w.endswith("ss"))
    ]
    return content(plural[:1] or phrase[:1])[0]


def quantity_plan(p):
    """The unit asked for, and each number's unit and rate."""
    nums, follows = p["nums"], {}
    for g in sorted(p["qg"]):
        if " " in g:
            a, b = g.split(" ", 1)
            follows.setdefault(a, b)
    w, phrase = ("many" if "many" in follows else "much"), []
    while w in follows and len(phrase) < 6:
        w = follows[w]
        phrase.append(w)
    asked = head_noun(phrase)
    if not asked and any(x["unit"] == "dollar" for x in nums):
        asked = "dollar"
    heads = []
    for x in nums:
        head = "dollar" if x["unit"] == "dollar" else head_noun(x["right"])
        heads.append(head or (heads[-1] if heads else x["unit"]))
    known = set(heads) | {asked}
    rates = []
    for x, head in zip(nums, heads):
        clause = x["left"] + ["0"] + x["right"]
        rate = ""
        for j, w in enumerate(clause):
            if w in CUES["each"]:
                options = content(clause[j + 1 : j + 4]) + content(clause[:j])[::-1]
            elif w in ("a", "an", "one") and j > len(x["left"]):
                options = content(clause[j + 1 : j + 2])
            else:
                continue
            rate = next((o for o in options if o in known and o != head), "")
            if not rate and w in CUES["each"]:
                rate = next((h for h in heads + [asked] if h and h != head), "?")
            if rate:
                break
        rates.append(rate)
    return asked, heads, rates


def plan_checks(p):
    """For each candidate, the ways in which it agrees with the plan."""
    nums, kind = p["nums"], p["kind"]
    asked, heads, rates = quantity_plan(p)
    units = [{h: 1, r: -1} if r else {h: 1} for h, r in zip(heads, rates)]
    wanted = {i for i, h in enumerate(heads) if h == asked}
    named = {i for i, x in enumerate(nums) if x["hit"] > 0}
    qwords = set(content([g for g in p["qg"] if " " not in g]))
    mentioned = [x["bag"] & qwords for x in nums]
    everything = set().union(*mentioned)
    flow = [
        x["cue"]
        if x["cue"] in ("loss", "gain", "end", "total", "each", "morethan", "lessthan")
        else "gain"
        if x["cue"] == "more"
        else "state"
        for x in nums
    ]
    compare = kind in ("diff", "fewer")
    checks = []
    for _, form, roles, _ in p["cands"]:
        if form not in FORM_TREES:
            FORM_TREES[form] = ast.parse(form, mode="eval").body
        notes = []
        dim = dimension(FORM_TREES[form], [units[i] for i, _ in roles], notes)
        used = {i for i, _ in roles}
        scaled = "*" in form or "/" in form
        top = sorted(u for u, e in dim.items() for _ in range(max(e, 0)))
        fit = "exact" if dim == {asked: 1} else "rate" if top == [asked] else "other" if len(top) == 1 else "bad"
        missed = everything - set().union(*[mentioned[i] for i in used])
        f = notes + [
            f"fit {fit} {scaled}",
            f"fite {fit} {kind == 'each'}",
            f"clean {fit} {not any(n.startswith('sum False') for n in notes)} {bool(wanted)}",
            f"wanted {min(len(wanted), 3)} {wanted <= used} {used <= wanted} {scaled}",
            f"named {min(len(named), 3)} {named <= used} {used <= named} {compare}",
            f"missed {min(len(missed), 2)} {compare}",
            f"rates {sum(bool(rates[i]) for i in used)} {scaled}",
            f"story {kind} {p['some']} " + " ".join(sorted(r + flow[i] for i, r in roles)),
        ]
        if compare and not scaled:
            way = -1 if kind == "fewer" else 1
            signs = [way * nums[i]["side"] * (1 if r == "+" else -1) for i, r in roles]
            f.append(f"sides {sum(s > 0 for s in signs)} {sum(s < 0 for s in signs)} {'-' in form}")
            f.append(f"dropped {any(x['side'] for i, x in enumerate(nums) if i not in used)}")
        checks.append(f)
    return checks


def encode(p, ids):
    try:
        checks = plan_checks(p)
    except (ValueError, IndexError, KeyError, TypeError):
        checks = [[] for _ in p["cands"]]
    index, p["parts"], p["uses"] = {}, [], []
    for c, found in zip(p["cands"], checks):
        parts = c[3] + [("D", f) for f in found]
        for part in parts:
            if part not in index:
                index[part] = len(index)
                if part[0] == "D":
                    # Two weights each, so that these general checks are learned faster.
                    space, main, lex = "D", [part[1], part[1] + " again"], []
                else:
                    space, main, lex = part_features(p, part)
                p["parts"].append(
                    (
                        [ids.setdefault((space, f), len(ids)) for f in main],
                        [ids.setdefault((space, f), len(ids)) for f in lex],
                    )
                )
        p["uses"].append([index[part] for part in parts])


def probabilities(p, w, heat=1.0):
    get = w.__getitem__
    parts = [sum(map(get, a)) + sum(map(get, b)) for a, b in p["parts"]]
    scores = [sum(map(parts.__getitem__, use)) for use in p["uses"]]
    top = max(scores)
    es = [math.exp(max(-60.0, (s - top) / heat)) for s in scores]
    total = sum(es)
    return [e / total for e in es]


def fit_weights(rows, size, rng, deadline):
    """Averaged SGD weights, and whether the fit ran to its end."""
    w, mean, kept = [0.0] * size, [0.0] * size, 0
    for epoch in range(12):
        rng.shuffle(rows)
        rate = 0.045 / (1 + 0.1 * epoch)
        for r in rows:
            ps = probabilities(r, w)
            good = sum(ps[i] for i in r["gold"])
            if good > 0.99:
                continue
            grad = [0.0] * len(r["parts"])
            for i, (prob, use) in enumerate(zip(ps, r["uses"])):
                g = prob / good - prob if i in r["gold"] else -prob
                if abs(g) > 1e-4:
                    for j in use:
                        grad[j] += g
            for g, (main, lex) in zip(grad, r["parts"]):
                if abs(g) > 0.004:
                    step = rate * g
                    for j in main:
                        w[j] += step
                    step *= 0.5
                    for j in lex:
                        w[j] += step
        if epoch >= 3:
            mean = [m + x for m, x in zip(mean, w)]
            kept += 1
        if time.monotonic() > deadline:
            break
        w = [x * 0.975 for x in w]
    return ([m / kept for m in mean] if kept else w), kept >= 3


def divisors_of(node, values, found):
    """The value of an expression; found collects the divisor of each division and whether it is exact."""
    if isinstance(node, ast.Name):
        return values["abc".index(node.id)]
    a, b = divisors_of(node.left, values, found), divisors_of(node.right, values, found)
    if isinstance(node.op, ast.Div):
        found.append((b, abs(a / b - round(a / b)) < 1e-7, a == b))
    return OPERATIONS[type(node.op)](a, b)


GAIN_WORDS = set(
    (
        "bought buy got get found find received receive added add joined join came come new another picked "
        "pick earned earn won win collected collect gained grew grow additional made make more put"
    ).split()
)


LOSS_WORDS = set(
    (
        "ate eat eaten gave give given lost lose sold sell spent spend used use threw throw away off cut "
        "deleted delete removed remove broke died quit drank paid pay leaked leave popped destroyed"
    ).split()
)


def event_of(ws, at=None):
    """Whether a clause tells of a start, gain, loss, end or plain state. at is the number's place."""
    s, text = set(ws), " ".join(ws)
    holding = bool(s & {"had", "has", "have", "were", "are", "was", "is", "still", "with"})
    if "than" in s:
        return "relative"
    if s & {"initially", "originally", "beginning", "begin", "start", "before"} or "at first" in text:
        return "start"
    if "left" in s:
        return "end" if holding else "loss"
    if s & {"remain", "remained", "remaining", "leftover"} or (holding and s & {"now", "still"}):
        return "end"
    if re.search(r"\b(?:gave|gives|give) (?:him|her|me|them) (?:\d|\$|another)", text):
        return "gain"
    ordered = ws if at is None else ws[at : at + 4] + ws[:at][::-1] + ws[at + 4 :]
    if s & {"off", "away"}:
        return "loss"
    for w in ordered:
        if w in LOSS_WORDS:
            return "loss"
        if w in GAIN_WORDS and w != "more":
            return "gain"
    if "more" in s and at is not None:
        return "gain"
    return "state"


def words_of(text):
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text.lower())
    return re.findall(r"\d+(?:\.\d+)?|[a-z]+|[$.,?]", text)


def advice_checks(p, text):
    """For each candidate, whether the wording gives a reason for its operations."""
    nums, q = p["nums"], p["question"]
    ws = words_of(text)
    seen, qs, qwords = set(ws), set(q), set(content(q))
    asked, heads, rates = quantity_plan(p)
    compare = "than" in qs or "difference" in qs or bool(qs & (CUES["more"] | CUES["less"]))
    events = [event_of(x["left"] + [str(x["v"])] + x["right"], len(x["left"])) for x in nums]
    unknown = event_of(q)
    whole = any("total" in x["cs"] for x in nums) or bool(seen & {"rest", "others"})
    change = len(set(events)) > 1 and bool(set(events) & {"loss", "end", "relative"})
    if compare:
        reason = "compare"
    elif unknown in ("end", "start") or qs & {"not", "t"}:
        reason = "asked"
    else:
        reason = "story" if change or whole else "some" if p["some"] else "none"
    scaling = (
        "rate"
        if seen & CUES["each"] or any(rates)
        else "hint"
        if seen & (CUES["split"] | CUES["times"] | CUES["cost"] | {"rows", "into"})
        else "none"
    )
    pairs = {}
    for i, j in itertools.combinations(range(len(nums)), 2):
        a, b = nums[i], nums[j]
        parallel = heads[i] == heads[j] and events[i] == events[j] and bool(rates[i]) == bool(rates[j])
        if parallel:
            picks = bool((a["near"] - b["bag"]) & qwords) + bool((b["near"] - a["bag"]) & qwords)
            pairs[i, j] = (picks, heads[i] == asked, a["s"] == b["s"])
    checks = []
    for _, form, roles, _ in p["cands"]:
        role = dict(roles)
        scaled = "*" in form or "/" in form
        f = [f"licence minus {reason} {'-' in form}", f"licence scale {scaling} {scaled}"]
        if reason == "none" and "-" in form:
            f.append("unlicensed minus")
        if scaling == "none" and scaled:
            f.append("unlicensed scale")
        for (i, j), (picks, wanted, together) in pairs.items():
            a, b = role.get(i), role.get(j)
            if a is None or b is None:
                use = "neither" if a == b else "one"
            elif a in "+-" and b in "+-":
                use = "summed" if a == b else "opposed"
            else:
                use = "scaled"
            f.append(f"parallel {use} {picks} {compare} {wanted}")
            f.append(f"listed {use} {reason} {together}")
        if "/" in form:
            if form not in FORM_TREES:
                FORM_TREES[form] = ast.parse(form, mode="eval").body
            found = []
            divisors_of(FORM_TREES[form], [nums[i]["v"] for i, _ in roles], found)
            for divisor, exact, trivial in found:
                if exact and not trivial:
                    f += [f"chance {t}" for t in (2, 4, 7, 12, 25) if divisor > t]
                if not exact or trivial or divisor == 1:
                    f.append(f"chance weak {exact}")
        checks.append(f)
    return checks


BREAKS = {"and", "but", "while", ",", "if", "then", "so", "when", "after"}


def cues_of(ws):
    return [k for k, v in CUES.items() if not v.isdisjoint(ws)]


def grams(ws):
    ws = ["#" if w[0].isdigit() else w for w in ws]
    return set(ws) | {a + " " + b for a, b in zip(ws, ws[1:])}


def standing(x, xs):
    if max(xs) == min(xs):
        return "tie"
    return "top" if x == max(xs) else "low" if x == min(xs) else "mid"


def analyse(text):
    body, _, question = text.partition("Question:")
    bw, qw = words_of(body.replace("Body:", "")), words_of(question)
    sentences, current = [], []
    for w in bw + ["."] + qw + ["."]:
        if w in (".", "?"):
            if current:
                sentences.append(current)
            current = []
        else:
            current.append(w)
    q = qw or (sentences[-1] if sentences else [])
    if "how" in q:
        q = q[q.index("how") :]
    if "if" in q[2:]:
        q = q[: q.index("if", 2)]
    qc, qlist = cues_of(q), content(q)
    qs = set(qlist)
    compare = "than" in q
    cut = q.index("than") if compare else len(q)
    before, after = set(content(q[:cut])), set(content(q[cut:]))
    before, after = before - after, after - before
    if compare:
        kind = "fewer" if "less" in qc else "diff"
    else:
        kind = next((k for k in ("start", "each", "more", "end", "total", "loss", "gain", "need") if k in qc), "other")
    nums, bare = [], []
    for si, s in enumerate(sentences):
        at = [i for i, w in enumerate(s) if w[0].isdigit()]
        if not at and si < len(sentences) - 1:
            bare += s
        starts, ends = [0], []
        for a, b in zip(at, at[1:]):
            marks = [i for i in range(a + 1, b) if s[i] in BREAKS]
            ends.append(marks[-1] if marks else b)
            starts.append(marks[-1] if marks else b)
        ends.append(len(s))
        for i, lo, hi in zip(at, starts, ends):
            left, right = s[lo:i], s[i + 1 : hi]
            if i != at[0] and not content(left) and "each" not in left:
                left = s[: at[0]] + left
            near = content(right[:4])
            unit = "dollar" if i and s[i - 1] == "$" else near[0] if near else nums[-1]["unit"] if nums else ""
            clause = left + right
            cs = cues_of(clause)
            order = ("each", "less", "more", "loss", "end", "total", "gain", "done", "need", "cost", "have")
            cue = next((k for k in order if k in cs), "none")
            per, beyond = set(), set()
            for j, w in enumerate(clause):
                if w in CUES["each"]:
                    per.update(content(clause[j + 1 : j + 4])[:2])
            if "than" in right:
                beyond = set(content(right[right.index("than") :]))
                cue = "lessthan" if "less" in cs else "morethan"
            nums.append(
                dict(
                    v=float(s[i]),
                    s=si,
                    unit=unit,
                    near=set(near[:2]),
                    cs=cs,
                    cue=cue,
                    per=per,
                    beyond=beyond,
                    bag=set(content(clause)),
                    left=left,
                    right=right,
                    sig=grams(left[-6:] + ["0"] + right[:6]),
                    each=not CUES["each"].isdisjoint(s),
                )
            )
    nums = nums[:6]
    n = len(nums)
    some = "some" in bw
    common = set.intersection(*[x["bag"] for x in nums]) if nums else set()
    counts = Counter(w for x in nums for w in x["bag"])
    for x in nums:
        special = x["bag"] - common
        x["hit"] = len(special & qs)
        x["only"] = sum(counts[w] == 1 for w in special & qs)
        x["side"] = len(special & before) - len(special & after) if compare else 0
        x["frac"] = round(len(x["near"] & qs) / max(1, len(x["near"])), 1)
    for i, x in enumerate(nums):
        hit = standing(x["hit"], [y["hit"] for y in nums])
        x["rel"] = hit
        side = standing(x["side"], [y["side"] for y in nums])
        x["pole"] = side
        asked = x["unit"] in qlist[:2]
        x["asked"] = asked
        same = sum(y["unit"] == x["unit"] for y in nums) - 1
        size = standing(x["v"], [y["v"] for y in nums])
        cue, many = x["cue"], min(n, 4)
        only = min(x["only"], 2)
        rivals = sum(y["only"] > 0 for y in nums if y is not x)
        f = [
            "bias",
            f"hit {hit} {many}",
            f"hitk {hit} {kind}",
            f"hitn {min(x['hit'], 3)} {n > 2}",
            f"only {only} {rivals} {many}",
            f"onlyk {only > 0} {kind} {n > 2}",
            f"side {side} {kind}",
            f"asked {asked}",
            f"askc {asked} {cue}",
            f"same {same} {many}",
            f"unit {x['unit'] in qs} {same > 0} {n > 2}",
            f"pos {i} {many}",
            f"frac {x['frac']} {standing(x['frac'], [y['frac'] for y in nums])}",
            f"size {size}",
            f"mag {len(str(int(x['v'])))}",
            f"cue {cue}",
            f"ck {cue} {kind}",
            f"cks {cue} {kind} {some}",
            f"ch {cue} {hit}",
            f"pk {i == 0} {i == n - 1} {kind}",
            f"each {x['each']} {asked}",
            f"perunit {any(x['unit'] in y['per'] for y in nums if y is not x)} {asked}",
        ]
        f += ["c " + c for c in x["cs"]]
        if x["per"]:
            f.append(f"perq {bool(x['per'] & set(qlist[:2]))} {bool(x['per'] & qs)} {asked}")
        if x["beyond"]:
            f.append(f"beyond {cue} {bool((x['beyond'] - common) & qs)} {compare}")
        x["f"] = f
        x["lex"] = ["l " + w for w in x["left"][-4:]] + ["r " + w for w in x["right"][:4]]
        x["lex"] += [f"cq {a} {b}" for a in x["cs"] for b in qc]
    bc = cues_of(bw)
    shape = " ".join(x["cue"] for x in nums)
    f = [
        "bias",
        f"n {n}",
        f"k {kind}",
        f"kn {kind} {n}",
        f"ks {kind} {some} {n}",
        f"ke {kind} {'each' in bc}",
        f"kt {kind} {'than' in bc}",
        f"shape {shape} {kind}",
        f"units {len({x['unit'] for x in nums})} {n}",
        f"asked {sum(x['asked'] for x in nums)} {n}",
        f"only {sum(x['only'] > 0 for x in nums)} {n} {compare}",
        f"and {'and' in q} {compare} {n}",
    ]
    f += ["q " + c for c in qc] + ["b " + c for c in bc]
    f += [f"bare {c} {kind}" for c in cues_of(bare)]
    lex = ["qw " + w for w in sorted(set(q))] + [f"bq {c} {kind}" for c in bc]
    return dict(nums=nums, kind=kind, some=some, f=f, lex=lex, bg=grams(bw), qg=grams(q), bag=set(content(bw + qw)))


def candidates(p):
    """Each plausible expression: (value, form, roles, parts)."""
    v = [x["v"] for x in p["nums"]]
    whole = all(x == int(x) for x in v)
    out = []

    def add(value, form, idx, roles, pairs):
        if value < 0 or (whole and abs(value - round(value)) > 1e-7):
            return
        parts = [("F", form), ("V", form, len(str(int(value))) if value > 1 else -int(value))]
        parts += [("O", o) for o in sorted(set(form) & set("+-*/"))]
        parts += [("R", i, r) for i, r in zip(idx, roles)]
        parts += [("U", i) for i in range(len(v)) if i not in idx]
        parts += [("P", *pair) for pair in pairs]
        out.append((round(value, 5), form, tuple(zip(idx, roles)), parts))

    for i, j in itertools.permutations(range(len(v)), 2):
        a, b = v[i], v[j]
        plus, minus, times, over = ("+", i, j), ("-", i, j), ("*", i, j), ("/", i, j)
        if i < j:
            add(a + b, "a+b", (i, j), "++", [plus])
            add(a * b, "a*b", (i, j), "**", [times])
        add(a - b, "a-b", (i, j), "+-", [minus])
        if b:
            add(a / b, "a/b", (i, j), "nd", [over])
        for k, c in enumerate(v):
            if k in (i, j):
                continue
            t = (i, j, k)
            if i < j < k:
                add(a + b + c, "a+b+c", t, "+++", [plus, ("+", j, k)])
                add(a * b * c, "a*b*c", t, "***", [times, ("*", j, k)])
            if j < k:
                add(a - b - c, "a-b-c", t, "+--", [minus, ("-", i, k)])
                if b and c:
                    add(a / b / c, "a/b/c", t, "ndd", [over, ("/", i, k)])
            if i < j:
                add(a + b - c, "a+b-c", t, "++-", [plus, ("-", i, k)])
                add(a * b + c, "a*b+c", t, "**+", [times])
                add(a * b - c, "a*b-c", t, "**-", [times])
                add(c - a * b, "c-a*b", t, "**+", [times])
                if c:
                    add(a * b / c, "a*b/c", t, "**d", [times])
            for ok, s, o, pair in ((i < j, a + b, "+", plus), (a > b, a - b, "-", minus)):
                if ok and s:
                    add(s * c, f"(a{o}b)*c", t, "+" + o + "*", [pair, ("*", min(i, k), max(i, k))])
                    add(c / s, f"c/(a{o}b)", t, "+" + o + "n", [pair, ("/", k, i)])
                    if c:
                        add(s / c, f"(a{o}b)/c", t, "+" + o + "d", [pair, ("/", i, k)])
            if b:
                add(a / b + c, "a/b+c", t, "nd+", [over])
                add(a / b - c, "a/b-c", t, "nd-", [over])
                add(c - a / b, "c-a/b", t, "nd+", [over])
    return out


def story_checks(p):
    """For each candidate, how it agrees with the story's ledger and with the comparison asked."""
    nums, kind, q = p["nums"], p["kind"], p["question"]
    compare = "than" in q
    events = [event_of(x["left"] + [str(x["v"])] + x["right"], len(x["left"])) for x in nums]
    raw = list(events)
    if events[0] in ("state", "gain") and (events[0] == "state" or "loss" in events[1:]):
        events[0] = "start"
    if events[-1] == "state" and p["some"]:
        events[-1] = "end"
    unknown = "compare" if compare else event_of(q)
    signs = {
        "end": dict(start=1, gain=1, loss=-1, state=1),
        "state": dict(start=1, gain=1, loss=-1, state=1),
        "start": dict(end=1, gain=-1, loss=1, state=1, start=1),
        "gain": dict(end=1, start=-1, gain=-1, loss=1),
        "loss": dict(end=-1, start=1, gain=1, loss=-1),
    }.get(unknown, {})
    if unknown == "start" and "end" not in events and events[-1] == "state":
        events[-1] = "end"
    if unknown in ("gain", "loss") and "end" not in events:
        signs = {unknown: 1}
    expected = [signs.get(e, 0) for e in events]
    qwords = set(content(q))
    counts = Counter(w for x in nums for w in x["bag"])
    for i, x in enumerate(nums):
        if events[i] == "relative" and not compare:
            # "A has 5 more than B": add when A is asked about, subtract when B is.
            front = sum(1 / counts[w] for w in (x["bag"] - x["beyond"]) & qwords)
            back = sum(1 / counts[w] for w in x["beyond"] & qwords if counts[w])
            unit = 1 / counts[x["unit"]] if x["unit"] in qwords and counts[x["unit"]] else 0
            way = -1 if "less" in x["cs"] else 1
            expected[i] = way if front - unit >= back else -way

    def best(ws, context):
        scores = [
            sum(1 / counts[w] for w in x["bag"] & ws) + 0.3 * sum(1 / counts[w] for w in x["bag"] & context)
            for x in nums
        ]
        top = max(scores)
        return {i for i, s in enumerate(scores) if s > top - 1e-6} if top else set()

    high = low = set()
    if compare:
        cut = q.index("than")
        first, second = set(content(q[:cut])), set(content(q[cut:]))
        high, low = best(first - second, second), best(second - first, first)
        if len(high) > 1:
            high = high - low or high
        if len(low) > 1:
            low = low - high or low
        if kind == "fewer":
            high, low = low, high
    focus = best(qwords, set())
    checks = []
    for _, form, roles, _ in p["cands"]:
        used = {i for i, _ in roles}
        scaled = "*" in form or "/" in form
        plus = {i for i, r in roles if r == "+"}
        minus = {i for i, r in roles if r == "-"}
        f = [f"event {unknown} {events[i]} {r}" for i, r in roles]
        f += [f"event {unknown} {e} unused {p['some']}" for i, e in enumerate(events) if i not in used]
        f.append(f"focus {min(len(focus), 3)} {focus <= used} {focus == used} {compare}")
        if compare:
            f.append(f"compared {bool(high & plus)} {bool(low & minus)} {len(used)} {scaled}")
            f.append(f"exactly {high == plus} {low == minus} {scaled} {'and' in q}")
            f.append(f"like {len({raw[i] for i in used})} {len(used)} {len(nums)}")
        elif not scaled:
            agree = [expected[i] * (1 if i in plus else -1) for i in used]
            skipped = any(e and nums[i]["asked"] for i, e in enumerate(expected) if i not in used)
            f.append(f"ledger {min(agree)} {skipped}")
            f.append(f"ledgerk {unknown} {min(agree)} {max(agree)}")
            f += [
                f"relative {expected[i] * (1 if i in plus else -1)} {kind == 'total'}"
                for i in sorted(used)
                if events[i] == "relative"
            ]
        checks.append(f)
    return checks


def prepare(text):
    p = analyse(text)
    q = words_of(text.rpartition("Question:")[2])
    if "how" in q:
        q = q[q.index("how") :]
    if "if" in q[2:]:
        q = q[: q.index("if", 2)]
    p["question"] = q
    p["cands"] = candidates(p)
    if p["cands"]:
        for check in (lambda: story_checks(p), lambda: advice_checks(p, text)):
            try:
                for c, found in zip(p["cands"], check()):
                    c[3].extend(("D", f) for f in found)
            except (ValueError, IndexError, KeyError, TypeError, ArithmeticError):
                pass
    return p


def ranked_values(ctx):
    began = time.monotonic()
    p = prepare(ctx.task)
    if not p["cands"]:
        return {}
    rows = []
    for row in ctx.recall(ctx.task, 500):
        try:
            r = prepare(row.input)
            target = float(row.target)
            gold = [i for i, c in enumerate(r["cands"]) if abs(c[0] - target) < 1e-3]
            solution = row.solution or ""
            used = sorted(float(x) for x in re.findall(r"\d+(?:\.\d+)?", solution))
            gold = [i for i in gold if sorted(r["nums"][j]["v"] for j, _ in r["cands"][i][2]) == used] or gold
            ops = set(solution) & set("+-*/")
            r["gold"] = [i for i in gold if set(r["cands"][i][1]) & set("+-*/") == ops] or gold
        except (ValueError, IndexError, ArithmeticError):
            continue
        if r["gold"]:
            rows.append(r)
        if time.monotonic() - began > 6:
            break
    if not rows:
        return {}
    ids, ready = {}, []
    for r in [p] + rows:
        add_neighbours(r, rows)
        encode(r, ids)
        if r is not p:
            ready.append(r)
        if time.monotonic() - began > 14:
            break
    rng, models = random.Random(0), []
    for member in range(6):
        view = list(ready)
        if member:
            # Each further fit sees only some families of features.
            families = defaultdict(lambda: rng.random() < 0.6)
            keep = [families[f.split(" ", 1)[0]] for _, f in ids]
            view = [
                dict(
                    gold=r["gold"],
                    uses=r["uses"],
                    parts=[([j for j in a if keep[j]], [j for j in b if keep[j]]) for a, b in r["parts"]],
                )
                for r in ready
            ]
        w, finished = fit_weights(view, len(ids), rng, began + 21)
        if finished or not models:
            models.append(w)
        if time.monotonic() - began > 16:
            break
    w = [sum(column) / len(models) for column in zip(*models)]
    values = defaultdict(float)
    for c, prob in zip(p["cands"], probabilities(p, w, 1.1)):
        values[c[0]] += prob
    return dict(values)


def workflow(ctx):
    """Rank the possible expressions; ask the model only if there are none."""
    try:
        values = ranked_values(ctx)
    except Exception:
        values = {}
    if not values:
        return answer(ctx, opening(ctx))
    best = max(values, key=values.get)
    return f"Answer: {int(best) if best == int(best) else best}"
