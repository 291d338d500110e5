"""A Python program against the user's tests, in Monty: an interpreter in a process of its own,
with no files, network or environment."""

import ast
import asyncio
import builtins
import collections
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from coficot.answers.declared.code import parse_python
from coficot.errors import InputError, needs_extra
from coficot.records import CheckResult

MOST_MEMORY = 1 << 28
LONGEST_MESSAGE = 500

_LINE_END = re.compile(r"\r\n?|\n")
_FINISHED = "coficot: the tests ran"
_SANDBOX_LACKS = re.compile(
    r"^(ModuleNotFound|Import|Permission|NotImplemented)Error"
    r"|[Mm]onty|not (yet )?(supported|implemented)"
    r"|^AttributeError: (module|type object) |takes no keyword arguments"
)
# Monty makes a list of a generator expression, even of an endless one.
_FROM_EAGER_GENERATOR = re.compile(r"TypeError: 'list' object is not an iterator|MemoryError")
_MISSING_NAME = re.compile(r"NameError: name '(\w+)'")
_MISSING_ATTRIBUTE = re.compile(r"AttributeError: '([\w.]+)' object has no attribute '(\w+)'")


@dataclass(frozen=True)
class PythonTests:
    source: str
    """Statements that run after the program. Functions named `test_...` are called too."""
    seconds: float
    can_pass = True

    def __post_init__(self) -> None:
        with needs_extra("sandbox", "Running Python tests"):
            import pydantic_monty  # noqa: F401
        _ = self._script

    async def __call__(self, program: str) -> CheckResult:
        try:
            tree = parse_python(program)
        except SyntaxError as error:
            line = f" in line {error.lineno}" if error.lineno else ""
            return CheckResult("rejected", f"SyntaxError{line}: {error.msg}", line=error.lineno)
        return await asyncio.to_thread(self._run, _without_main_block(program, tree))

    @cached_property
    def _script(self) -> str:
        try:
            statements = parse_python(self.source).body
        except SyntaxError as error:
            raise InputError(
                f"The tests are not valid Python: {error.msg}, in line {error.lineno}."
            ) from None
        functions = [own.name for own in statements if isinstance(own, ast.FunctionDef)]
        calls = [f"{name}()" for name in functions if name.startswith("test")]
        run = (own for own in statements if not isinstance(own, ast.FunctionDef | ast.ClassDef))
        nodes = [node for statement in run for node in ast.walk(statement)]
        if not (calls or any(isinstance(node, ast.Assert | ast.Call) for node in nodes)):
            raise InputError(
                "The tests would pass any program; write `assert` statements, or functions named "
                "test_..."
            )
        return "\n".join([self.source, *calls, repr(_FINISHED)])

    def _run(self, program: str) -> CheckResult:
        import pydantic_monty as monty

        script = f"{program}\n{self._script}"
        limits: Any = {
            "max_feed_duration_secs": self.seconds,
            "max_total_sleep_secs": min(self.seconds, 1),
            "max_memory": MOST_MEMORY,
        }
        try:
            with (
                monty.Monty(max_processes=1, request_timeout=self.seconds + 2) as pool,
                pool.checkout(limits=limits) as session,
            ):
                last = session.feed_run(script, print_callback=lambda stream, text: None)
        except monty.MontyRuntimeError as error:
            lines = [frame.line for frame in error.traceback()]
            return self._failure(str(error)[:LONGEST_MESSAGE], lines, script, program)
        except monty.MontyError as error:
            return _cannot_run(str(error)[:LONGEST_MESSAGE])
        return CheckResult("passed") if last == _FINISHED else _cannot_run("it ended early")

    def _failure(self, message: str, lines: list[int], script: str, program: str) -> CheckResult:
        """`lines` are the script's, outermost first."""
        if _is_unsupported(message, program):
            return _cannot_run(message)
        if message.startswith("TimeoutError"):
            return CheckResult("rejected", f"It did not end within {self.seconds:g} seconds.")
        texts, last = _LINE_END.split(script), len(_LINE_END.split(program))
        in_tests = [texts[line - 1].strip() for line in lines if last < line <= len(texts)]
        in_program = [line for line in lines if 0 < line <= last]
        said = [f"The test `{in_tests[-1][:LONGEST_MESSAGE]}` failed."] if in_tests else []
        where = (
            f", at `{texts[in_program[-1] - 1].strip()[:LONGEST_MESSAGE]}`" if in_program else ""
        )
        line = in_program[-1] if in_program else None
        return CheckResult("rejected", " ".join([*said, message + where]), line=line)


def _without_main_block(program: str, tree: ast.Module) -> str:
    """As if the tests had imported it. The other lines keep their numbers."""
    lines = _LINE_END.split(program)
    for own in tree.body:
        if isinstance(own, ast.If) and ast.unparse(own.test) == "__name__ == '__main__'":
            span = slice(own.lineno - 1, own.end_lineno)
            lines[span] = [""] * len(lines[span])
    return "\n".join(lines)


def _is_unsupported(message: str, program: str) -> bool:
    """Monty has only part of Python, and what it lacks is not the program's mistake."""
    if message.startswith(("AssertionError", "ValueError")) or "not supported between" in message:
        return False
    if _FROM_EAGER_GENERATOR.match(message):
        return any(isinstance(node, ast.GeneratorExp) for node in ast.walk(parse_python(program)))
    if name := _MISSING_NAME.match(message):
        return hasattr(builtins, name[1])
    if missing := _MISSING_ATTRIBUTE.match(message):
        owner = getattr(builtins, missing[1], None) or getattr(collections, missing[1], None)
        return hasattr(owner, missing[2]) if owner else "." in missing[1]
    return bool(_SANDBOX_LACKS.search(message))


def _cannot_run(why: str) -> CheckResult:
    return CheckResult("unchecked", f"The sandbox cannot run this program: {why.rstrip('.')}.")
