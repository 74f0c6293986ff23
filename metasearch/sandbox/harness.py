"""Both ends of a test of an answer's code. This file's text runs as a design, once in each of two sandboxes.

Plain values cross as copies. Any other object stays with its owner, and the other end gets a stand-in that equals
nothing but itself. So the answer sees only the arguments that it is called with, and has no say in any comparison.
"""

import ast
import builtins
import contextlib
import datetime
import decimal
import fractions
import importlib
import inspect
import json
import sys
import traceback
import types
import unittest
from collections import Counter, deque, namedtuple
from collections.abc import Callable
from typing import Any

TICK = datetime.timedelta(microseconds=1)
COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}
SPELLED: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "int": (int, hex, lambda text: int(text, 16)),
    "complex": (complex, str, complex),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "fraction": (fractions.Fraction, str, fractions.Fraction),
    "datetime": (datetime.datetime, str, datetime.datetime.fromisoformat),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
    "timedelta": (datetime.timedelta, lambda span: str(span // TICK), lambda text: int(text) * TICK),
}
OPERATIONS: dict[str, Callable[..., Any]] = {
    "call": lambda target, args, named: target(*args, **named),
    "getattr": getattr,
    "setattr": setattr,
    "getitem": lambda target, key: target[key],
    "setitem": lambda target, key, value: target.__setitem__(key, value),
    **{function.__name__: function for function in (bool, len, iter, next, str, repr)},
}


class Gone(BaseException):
    """The answer can no longer be asked. No test should catch that."""


class BadTests(BaseException):
    """The tests could pass no answer, or would pass any."""


class Remote:
    _end: "End"
    _number: int

    def __init__(self, end: "End", number: int) -> None:
        vars(self).update(_end=end, _number=number)

    def __call__(self, *args: Any, **named: Any) -> Any:
        return self._end.ask("call", self, args, named)


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, *args: self._end.ask(name, self, *args)


for _name in OPERATIONS.keys() - {"call"}:
    setattr(Remote, f"__{_name}__", _forward(_name))


class End:
    def __init__(self, ctx: Any, is_answer: bool) -> None:
        self._ctx = ctx
        self._is_answer = is_answer
        self._own: list[Any] = []
        self._errors: dict[str, type[Exception]] = {}  # stand-ins for the other end's own exception classes
        self.calls = 0

    def exchange(self, **message: Any) -> Any:
        try:
            return json.loads(self._ctx.call("relay", text=json.dumps(message) if message else ""))
        except RuntimeError as error:
            raise Gone(str(error)) from None

    def ask(self, operation: str, *operands: Any) -> Any:
        """Have the other end work on one of its objects. Lists and dicts that it changes are changed here too."""
        self.calls += 1
        reply = self.serve(self.exchange(operation=operation, operands=self.encode(operands)))
        if "changed" in reply:
            args, named = self.decode(reply["changed"])
            sent = [*operands[1], *operands[2].values()]  # a call's operands are the function, `args` and `named`
            for before, after in zip(sent, [*args, *named.values()], strict=False):
                if type(before) is type(after) and type(before) in (list, dict, set):
                    before.clear()
                    refill = before.extend if isinstance(before, list) else before.update
                    refill(after)
        if "raised" in reply:
            error = self._error(reply["raised"])(str(reply["text"]))
            if isinstance(error, StopIteration) and operation != "next":
                # Raised as it is, it would quietly end whatever loop of the tests made the call.
                raise RuntimeError("StopIteration")
            raise error
        return self.decode(reply["value"])

    def _error(self, names: list[str]) -> type[Exception]:
        """`names` runs from a class up to the first of its bases that is built in."""
        if len(names) > 1:
            return self._errors.setdefault(names[0], type(names[0], (self._error(names[1:]),), {}))
        kind = getattr(builtins, names[0], None)
        return kind if inspect.isclass(kind) and issubclass(kind, Exception) else Exception

    def serve(self, message: Any) -> Any:
        """Do as the other end asks, until it replies. The answer may only call what a test has passed to it."""
        while "operation" in message:
            operation = message["operation"]
            operands = self.decode(message["operands"])
            reply: dict[str, Any] = {}
            try:
                if not self._is_answer and operation not in ("call", "iter", "next"):
                    raise TypeError(f"an argument that is no plain value does not support {operation}")
                reply["value"] = self.encode(OPERATIONS[operation](*operands))
                if operation == "call":
                    # An encoded tuple is ["tuple", items]. The first operand is the function, and the rest arguments.
                    arguments_after = self.encode(operands[1:])
                    if arguments_after[1] != message["operands"][1][1:]:
                        reply["changed"] = arguments_after
            except Exception as error:
                reply = {"raised": lineage(type(error)), "text": str(error)[:500]}
            message = self.exchange(**reply)
        return message

    def encode(self, value: Any) -> Any:
        if value is None or isinstance(value, bool | float | str):
            return value
        if isinstance(value, Remote):
            return ["yours", value._number]
        if inspect.isclass(value) and issubclass(value, Exception):
            return ["error", lineage(value)]
        if isinstance(value, dict):
            pairs = [[self.encode(key), self.encode(part)] for key, part in value.items()]
            return ["counter" if isinstance(value, Counter) else "dict", pairs]
        if isinstance(value, tuple) and hasattr(value, "_asdict"):
            return ["named", self.encode(value._asdict())]
        for name, kind in COLLECTIONS.items():
            if isinstance(value, kind):
                return [name, [self.encode(part) for part in value]]
        for name, (kind, spell, _) in SPELLED.items():
            if isinstance(value, kind):
                return [name, spell(value)]
        self._own.append(value)
        return ["mine", len(self._own) - 1]

    def decode(self, data: Any) -> Any:
        if not isinstance(data, list):
            return data
        name, body = data
        if name == "mine":
            return Remote(self, body)
        if name == "yours":
            return self._own[body]
        if name == "error":
            return self._error(body)
        if name in ("dict", "counter"):
            found = {self.decode(key): self.decode(part) for key, part in body}
            return found if name == "dict" else Counter(found)
        if name == "named":
            fields = self.decode(body)
            return namedtuple("Named", list(fields), rename=True)(*fields.values())
        if name in COLLECTIONS:
            return COLLECTIONS[name](map(self.decode, body))
        _, _, parse = SPELLED[name]
        return parse(body)


def lineage(kind: type) -> list[str]:
    names = [each.__name__ for each in kind.__mro__ if issubclass(each, Exception)]
    first_builtin = next(index for index, name in enumerate(names) if hasattr(builtins, name))
    return names[: first_builtin + 1]


def workflow(ctx: Any) -> str:
    job = json.loads(ctx.task)
    if "code" in job:
        return answer(End(ctx, is_answer=True), job["start"], job["code"])
    return test(End(ctx, is_answer=False), job["tests"])


def answer(end: End, start: str, code: str) -> str:
    """`start` is code that the answer completes."""
    module = sys.modules["answer"] = types.ModuleType("answer")
    try:
        parts = [f"{start}\n{code}"] if code[:1].isspace() else [start, code]
        for part in parts:
            exec(compile(part, "answer.py", "exec", dont_inherit=True), vars(module))
        offer = {"names": end.encode({name: value for name, value in vars(module).items() if callable(value)})}
    except BaseException as error:
        offer = {"broken": "".join(traceback.format_exception_only(error)).strip()[-500:]}
    try:
        end.serve(end.exchange(**offer))
    except Gone:
        return ""
    return ""


def test(end: End, tests: str) -> str:
    failure = ""
    try:
        offer = end.exchange()
        if "broken" in offer:
            failure = f"The code does not run: {offer['broken']}"
        else:
            offered = end.decode(offer["names"])
            run(tests, {str(name): value for name, value in offered.items() if name[:2] != "__"})
    except BadTests as fault:
        return json.dumps({"fault": str(fault)})
    except BaseException as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "tests.py"]
        where = f"`{tests.splitlines()[(lines[-1] or 1) - 1].strip()[:300]}`" if lines else "the start"
        said = str(error) if isinstance(error, Gone) else traceback.format_exception_only(error)[-1].strip()
        failure = f"It failed at {where}: {said[:500]}"
    if not failure and not end.calls:
        return json.dumps({"fault": "never call the answer's code"})
    return json.dumps({"failure": failure})


def run(tests: str, offered: dict[str, Any]) -> None:
    """The answer cannot stand in for a builtin or a standard module, unless the tests import that name from it."""
    sys.modules["answer"] = sys.modules["solution"] = types.ModuleType("answer")
    vars(sys.modules["answer"]).update(offered)
    tree = ast.parse(tests)
    namespace = {name: value for name, value in offered.items() if not hasattr(builtins, name)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in sys.stdlib_module_names:
            with contextlib.suppress(ImportError):
                namespace[node.value.id] = importlib.import_module(node.value.id)  # type: ignore[attr-defined]
    namespace["__name__"] = "__main__"
    unittest.main = lambda *_, **__: None  # type: ignore[assignment]
    exec(compile(tree, "tests.py", "exec", dont_inherit=True), namespace)
    for name, value in list(namespace.items()):
        if type(value) is types.FunctionType and name.startswith("test"):
            run_one(value)
        elif type(value) is type and issubclass(value, unittest.TestCase):
            run_case(value)
        elif type(value) is type and name.startswith("Test"):
            for method in (each for each in dir(value) if each.startswith("test")):
                instance = value()
                if hasattr(instance, "setup_method"):
                    instance.setup_method()
                run_one(getattr(instance, method))


def run_one(function: Callable[..., Any]) -> None:
    try:
        inspect.signature(function).bind()
    except TypeError:
        raise BadTests(f"define {function.__name__} with parameters, which nothing gives it") from None
    result = function()
    if inspect.iscoroutine(result):
        with contextlib.suppress(StopIteration):  # there is no event loop here
            while True:
                result.send(None)


def run_case(case: type[unittest.TestCase]) -> None:
    class FirstFailure(unittest.TestResult):
        def addError(self, test: object, error: Any) -> None:
            errors.append(error[1])

        def addSubTest(self, test: object, subtest: object, error: Any) -> None:
            if error:
                errors.append(error[1])

        addFailure = addError  # type: ignore[assignment]

    errors: list[BaseException] = []
    unittest.defaultTestLoader.loadTestsFromTestCase(case).run(FirstFailure())
    if errors:
        raise errors[0]
