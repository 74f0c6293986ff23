"""A task file with tools, a policy and a scorer. It is model-written."""

INSTRUCTIONS = "Answer the question about our warehouse."
METRIC = "number"
STOCK = {f"P-{number}": 100 + number * 37 % 61 for number in range(72)}
SPLITS = ["train", "train", "validation", "train", "train", "test"]


def stock(part: str) -> int:
    """How many of a part, such as P-1, are in the warehouse."""
    return STOCK[part]


def shelf(part: str, floor: int = 0) -> str:
    """Where a part is kept."""
    return f"Shelf {len(part)} on floor {floor}"


def scrap(part: str) -> str:
    """Throw a part away."""
    raise AssertionError("the policy forbids this")


TOOLS = [stock, shelf, scrap]
POLICY = [{"allow": "stock", "when": {"part": {"pattern": "^P-"}}}, {"allow": "shelf"}]


def examples():
    for number, (part, left) in enumerate(STOCK.items()):
        yield {
            "input": f"How many of {part} are left?",
            "target": left,
            "solution": f"The ledger has {left} for {part}.",
            "split": SPLITS[number % len(SPLITS)],
        }


def score(answer, target):
    return answer == target, "" if answer == target else "Look it up."
