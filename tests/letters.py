"""A scripted world, model-written: count the r's in a word.

The `worker` model miscounts unless it sees the word spelled out. No module of the space spells, so
only code from the `writer` model can win.
"""

import csv
import random
import re
import zlib

from tests.loopback import text_of

SPELLING_REPLY = '''The model cannot see letters inside a word, so code spells it out first.

```python
def planning(ctx):
    """Spell the word."""
    return "Spelled: " + "-".join(ctx.task.split()[-1])
```
'''


def rows(count=120):
    rng = random.Random(1)
    words = ["".join(rng.choices("abeortrsr", k=14)) for _ in range(count)]
    return [{"question": f"Count each r in {word}", "answer": word.count("r")} for word in words]


def write_csv(path, records):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(records[0]))
        writer.writeheader()
        writer.writerows(records)
    return path


def asked_word(request):
    return re.findall(r"Count each r in (\w+)", text_of(request))[-1]


def worker(request):
    word = asked_word(request)
    can_count = "-".join(word) in text_of(request) or zlib.crc32(word.encode()) % 4 == 0
    return f"Answer: {word.count('r') + (not can_count)}"


def world(writer=lambda request: SPELLING_REPLY):
    return lambda request: writer(request) if request["model"] == "writer" else worker(request)
