"""Order arithmetic: 400 questions generated from 8 templates, each with a worked solution.

A small model can neither set these sums up nor carry them out. Similar solved examples show it the
set-up and a calculator does the rest, so the two help only together.
"""

import random
from collections.abc import Callable

from metasearch.tasks.published import Published

PUBLISHED = Published("generated from model-written templates", "MIT")
INSTRUCTIONS = "Answer the question about a shop order."
METRIC = "number"

ITEMS = ("mugs", "lamps", "chairs", "cables", "towels", "kettles", "clocks", "rugs", "vases", "fans")

Template = tuple[str, str, Callable[[int, int, int, int], int]]

# n is a quantity, p a price, s a small count and f a fee.
TEMPLATES: tuple[Template, ...] = (
    (
        "We order {n} {item} at ${p} each. Shipping is ${f}. What is the total?",
        "{n} * {p} + {f}",
        lambda n, p, s, f: n * p + f,
    ),
    (
        "A coupon takes ${f} off an order of {n} {item} priced at ${p}. What is left to pay?",
        "{n} * {p} - {f}",
        lambda n, p, s, f: n * p - f,
    ),
    (
        "Of {n} {item} sold for ${p} apiece, {s} came back. How much money do we keep?",
        "({n} - {s}) * {p}",
        lambda n, p, s, f: (n - s) * p,
    ),
    (
        "A crate holds {n} {item} worth ${p} each. What are {s} crates worth?",
        "{n} * {p} * {s}",
        lambda n, p, s, f: n * p * s,
    ),
    (
        "The {item} cost ${p}, plus ${s} each for gift wrap. What do {n} wrapped ones cost?",
        "({p} + {s}) * {n}",
        lambda n, p, s, f: (p + s) * n,
    ),
    (
        "The list price of ${p} is cut by ${s} in a sale. What is the bill for {n} {item}?",
        "({p} - {s}) * {n}",
        lambda n, p, s, f: (p - s) * n,
    ),
    (
        "A buyer wants {n} {item}, then adds {s} more. At ${p} per piece, what is the invoice?",
        "({n} + {s}) * {p}",
        lambda n, p, s, f: (n + s) * p,
    ),
    (
        "Stock is {f} {item}. Then {s} pallets of {n} arrive. How many are in stock now?",
        "{f} + {s} * {n}",
        lambda n, p, s, f: f + s * n,
    ),
)


def examples() -> list[dict[str, str]]:
    rng = random.Random(0)
    rows = []
    for question, working, total in TEMPLATES * 50:
        n = rng.randint(23, 98)
        p = rng.randint(23, 98)
        s = rng.randint(3, 9)
        f = rng.randint(101, 299)
        values = {"n": n, "p": p, "s": s, "f": f, "item": rng.choice(ITEMS)}
        rows.append(
            {
                "question": question.format(**values),
                "solution": working.format(**values),
                "answer": str(total(n, p, s, f)),
            }
        )
    return rows
