"""How often the embedded model's reply is valid under a JSON Schema.

    python -m benchmarks.schema DATA_FOLDER OUTPUT_FOLDER

The inputs are a fixed sample of 50 customers' messages from Banking77.
"""

import argparse
import json
from pathlib import Path

import jsonschema

import metasearch

ROWS = 50
SCHEMA = {
    "type": "object",
    "properties": {
        "topic": {"enum": ["card", "transfer", "cash", "top_up", "other"]},
        "urgent": {"type": "boolean"},
        "summary": {"type": "string"},
        "keywords": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["topic", "urgent", "summary", "keywords"],
    "additionalProperties": False,
}
INSTRUCTIONS = "Describe the customer's message to a bank."
DESIGN = f"""def workflow(ctx):
    return ctx.llm(ctx.task, system={INSTRUCTIONS!r}, schema={SCHEMA!r}, temperature=0)
"""


def is_valid(reply: str) -> bool:
    try:
        return bool(jsonschema.Draft202012Validator(SCHEMA).is_valid(json.loads(reply)))
    except ValueError:
        return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    design = options.output / "design.py"
    design.write_text(DESIGN)
    result = metasearch.evaluate(
        design,
        options.data / "banking77" / "banking20.csv",
        metric=lambda answer, target: 0.0,  # every row is then a miss, which the result lists with its whole reply
        limit=ROWS,
        runs_dir=options.output,
        progress=False,
    )
    valid = sum(is_valid(miss.reply) for miss in result.misses)
    print(f"{valid} of {result.rows} replies are valid, after {result.calls} calls. {result.truncated} were cut off.")


if __name__ == "__main__":
    main()
