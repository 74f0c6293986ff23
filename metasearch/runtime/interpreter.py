"""`ctx.python`: run model-written code inside the design's own process."""

import ast
import io
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

PYTHON_STEPS = 2_000_000
PYTHON_OUTPUT = 2_000


def run_python(code: str, namespace: dict[str, Any]) -> str:
    """What `code` printed, its last value, or its error."""
    output = io.StringIO()
    show = partial(print, file=output)
    namespace.update(__name__="__main__", print=show)
    tracer = sys.gettrace()
    try:
        body = ast.parse(code).body
        last = body[-1].value if body and isinstance(body[-1], ast.Expr) else None
        sys.settrace(_step_limit(PYTHON_STEPS))
        exec(compile(ast.Module(body[:-1] if last else body, []), "<python>", "exec"), namespace)
        if last and (value := eval(compile(ast.Expression(last), "<python>", "eval"), namespace)) is not None:
            show(value)
    except (Exception, SystemExit) as error:
        show(f"{type(error).__name__}: {error}")
    finally:
        sys.settrace(tracer)
    return output.getvalue()[-PYTHON_OUTPUT:].strip()


def _step_limit(steps: int) -> Callable[..., Any]:
    """A trace function that ends an endless loop, so that it costs a tool call and not the episode."""

    def count(*_: object) -> Callable[..., Any]:
        nonlocal steps
        steps -= 1
        if steps < 0:
            raise TimeoutError("the code ran for too long")
        return count

    return count
