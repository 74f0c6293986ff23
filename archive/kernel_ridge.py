import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from operator import mul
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


def tools(ctx: Any, messages: Messages, llm: Callable[[Messages], str]) -> str:
    """No tools."""
    return llm(messages)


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


def ridge_weights(kernel: list, ridge: float) -> list:
    """Each example's weight in predicting the last text, by a Cholesky solve."""
    n = len(kernel) - 1
    lower = []
    for i in range(n + 1):
        row = []
        for j in range(i):
            row.append((kernel[i][j] + 0.1 - sum(map(mul, row, lower[j]))) / lower[j][j])
        row.append(math.sqrt(max(kernel[i][i] + 0.1 + ridge - sum(map(mul, row, row)), 1e-9)))
        lower.append(row)
    alpha = lower[n][:n]
    for i in range(n - 1, -1, -1):
        alpha[i] = (alpha[i] - sum(lower[j][i] * alpha[j] for j in range(i + 1, n))) / lower[i][i]
    return alpha


CONCEPTS = {
    "topup": r"\btopup|\breload|\brecharg|\b(add|load|put)\w* (\w+ )?(money|funds)",
    "auto": r"\bauto|\brecurring|\binterval|\bregularly|\b(runs?|running|gets?|is) low",
    "fee": r"\bfees?\b|\bcharg|\bcost|\bextra\b|\badditional|\bcommission",
    "transfer": r"\btransfer|\bwire|\bsen[dt]|\bswift|\bsepa\b",
    "cash": r"\batms?\b|\bcash\b|\bwithdr|\bmachine",
    "fail": r"\bfail|\bdeclin|\breject|\bdenied|\brefus|\berror|\bunable|\bnot (\w+ )?(work|go through)",
    "revert": r"\brever[ts]|\bcancel|\breturn|\brefund|\b(came|come|sent|went|put) back|\bdisappear",
    "pending": r"\bpending|\bwait|\bstill\b|\byet\b|\bstuck|\bprocessing|\bdelay|\bhow long",
    "balance": r"\bbalance|\bupdat|\bnot (\w+ )?(show|appear|see|reflect)",
    "unknown": r"\brecogni|\bunauthori|\bfraud|\bunknown|\bunfamiliar|\bstrange|\bsuspicious|\bnot (make|made|mine|remember|buy|authori)|\bnever (made|bought)",
    "payment": r"\bpayment|\bpurchas|\bpaid|\bpaying|\bbought|\bmerchant",
    "rate": r"\brates?\b|\bexchang|\bconver[ts]|\binterbank",
    "virtual": r"\bdisposable|\bvirtual|\btemporary|\bone time|\bsingle use",
    "pin": r"\bpin\b",
    "passcode": r"\bpass ?(code|word)|\bforg[oe]t|\breset|\blog ?in",
    "source": r"\bsource|\borigin\b|\boriginat|\b(come|comes|came|coming) from|\bverif",
    "beneficiary": r"\bbenefici|\bpayee|\bnot (\w+ )?(allow|permit|possible)|\bcrypto",
    "income": r"\bsalary|\bpaycheck|\bwages?\b|\bemployer|\bget paid|\b(send|pay) me\b",
    "card": r"\bcards?\b",
}


def normalise(text: str) -> str:
    text = text.lower().replace("\u2019", "'").replace("_", " ")
    text = re.sub(r"\b(can'?t|cannot)\b", "can not", text)
    text = re.sub(r"\bwon'?t\b", "will not", text)
    text = re.sub(r"\b(did|does|do|is|was|has|have|are|could|would)n'?t\b", r"\1 not", text)
    text = re.sub(r"[^a-z0-9]+", " ", text.replace("'", ""))
    return re.sub(r"\btop(?:ped|ping|s)? ?ups?\b", "topup", text).strip()


def stem(word: str) -> str:
    return (re.sub(r"(ing|ed|es|s|e)$", "", word) if len(word) > 4 else word)[:7]


def features(text: str) -> list:
    text = normalise(text)
    words = text.split()
    stems = [stem(w) for w in words]
    grams = Counter()
    for word in words:
        padded = f" {word} "
        for n in (3, 4, 5):
            grams.update(padded[i : i + n] for i in range(len(padded) - n + 1))
    hits = [name for name, pattern in CONCEPTS.items() if re.search(pattern, text)]
    pairs = [a + "+" + b for i, a in enumerate(hits) for b in hits[i + 1 :]]
    return [Counter(stems), Counter(zip(stems, stems[1:])), grams, Counter(hits + pairs)]


def similarities(texts: list, weights: list) -> list:
    """The lower triangle of a weighted sum of TF-IDF cosine kernels."""
    n = len(texts)
    docs = [features(t) for t in texts]
    kernel = [[0.0] * (i + 1) for i in range(n)]
    for block, weight in enumerate(weights):
        df = Counter(f for doc in docs for f in doc[block])
        index = defaultdict(list)
        for i, doc in enumerate(docs):
            vector = {f: (1 + math.log(c)) * (1 + math.log((n + 1) / (df[f] + 1))) for f, c in doc[block].items()}
            scale = math.sqrt(weight / (sum(v * v for v in vector.values()) or 1.0))
            row = kernel[i]
            for f, v in vector.items():
                v *= scale
                index[f].append((i, v))
                for j, u in index[f]:
                    row[j] += u * v
    return kernel


def workflow(ctx: Any, *, ridge: Literal[0.2, 0.5, 1.0] = 0.5) -> str:
    """Fit a classifier on all recalled rows."""
    rows = [*ctx.recall(ctx.task, 300), *ctx.recall("", 300)]
    data = list(dict.fromkeys((r.input, r.target) for r in rows))
    if len(data) < 5:
        return answer(ctx, opening(ctx))
    data += [(label, label) for label in sorted({label for _, label in data})]
    kernel = similarities([text for text, _ in data] + [ctx.task], [0.27, 0.15, 0.36, 0.22])
    scores = defaultdict(float)
    for (_, label), weight in zip(data, ridge_weights(kernel, ridge)):
        scores[label] += weight
    return f"Answer: {max(scores, key=scores.get)}"
