"""An export's own command line."""

import argparse
import io
import json
import sys
from collections.abc import Callable

from metasearch.runtime.standalone import Answer
from metasearch.runtime.tools import functions_in, run_file


def command_line(
    ask: Callable[..., Answer], inputs: tuple[str, ...], names_model: bool, has_docs: bool = False
) -> None:
    """With `names_model`, standard error says which model answered."""
    parser = argparse.ArgumentParser(description="Answer one input with this agent.")
    form = "the input" if len(inputs) == 1 else f"a JSON object with the keys {', '.join(inputs)}"
    parser.add_argument("input", help=f"{form}, or - to read it from standard input".replace("%", "%%"))
    parser.add_argument("--model", help="a litellm model to use in place of the one it was scored on")
    parser.add_argument("--api-base", help="that model's address")
    parser.add_argument("--tools", metavar="FILE.py", help="the functions that it may call")
    parser.add_argument("--mcp", metavar="COMMAND|URL", action="append", help="an MCP server whose tools it may call")
    parser.add_argument("--environment", metavar="FILE.py", help="a task file, whose environment(example) it acts in")
    parser.add_argument("--allow-code", action="store_true", help="let the agent execute code that a model wrote")
    if has_docs:
        parser.add_argument("--docs", metavar="FOLDER", help="the documents, if they have moved or changed")
    options = vars(parser.parse_args())
    text = options.pop("input")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks some character
    try:
        text = sys.stdin.read() if text == "-" else text
        options["tools"] = options["tools"] and functions_in(options["tools"])
        is_row = (len(inputs) > 1 or options["environment"]) and text.lstrip().startswith("{")
        task = json.loads(text) if is_row else text
        if path := options["environment"]:
            options["environment"] = run_file(path).environment(task if is_row else {inputs[0]: text})
        answer = ask(task, **options)
        print(answer.text)
        if not answer.text:
            print("No answer could be read in the model's reply.", file=sys.stderr)
        if names_model and answer.model:
            print(f"Answered by {answer.model}.", file=sys.stderr)
    except Exception as error:
        sys.exit(f"error: {error}")
