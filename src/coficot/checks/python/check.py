"""The check. A program is rejected only for what would fail outside the sandbox too."""

import ast
import re
import sys
import warnings
from dataclasses import dataclass
from typing import Any

from coficot.answers.declared.code import parse_python
from coficot.checks.python import sandbox
from coficot.errors import CoficotError, InputError
from coficot.records import CheckResult

LONGEST_MESSAGE = 500
TRIAL_SECONDS = 5
MOST_REMEMBERED = 1000

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_LINE_END = re.compile(r"\r\n?|\n")
_ASSERTING = re.compile(r"assert|fail|raises|exit|testmod", re.IGNORECASE)
_NO_USE = "The tests would pass any program"

_tried: set[int] = set()
"""The hashes of tests that are known to be able to fail."""


@dataclass(frozen=True)
class PythonTests:
    source: str
    """Statements that run after the program. The test functions and classes among them run too."""
    seconds: float
    can_pass = True

    async def prepare(self) -> None:
        """Refuse tests that prove nothing, before any sample is paid for."""
        if hash(self.source) in _tried:
            return
        try:
            can_fail = (await self._run(None, TRIAL_SECONDS))["can_fail"]
        except TimeoutError:
            can_fail = True
        except sandbox.SandboxFailed as error:
            if "stack" not in str(error):
                raise CoficotError(
                    f"The sandbox does not start ({error}); delete {sandbox.place()} to rebuild it."
                ) from None
            can_fail = True
        if not can_fail:
            raise InputError(
                f"{_NO_USE}: they pass one that returns nonsense. Let them `assert` what it must "
                "return, and not define its function themselves."
            )
        if len(_tried) < MOST_REMEMBERED:
            _tried.add(hash(self.source))

    async def __call__(self, program: str) -> CheckResult:
        try:
            parse_python(program)
        except SyntaxError as error:
            line = f" in line {error.lineno}" if error.lineno else ""
            return CheckResult("rejected", f"SyntaxError{line}: {error.msg}", line=error.lineno)
        try:
            failure = await self._run(program, self.seconds)
        except TimeoutError:
            return CheckResult("rejected", f"It did not end within {self.seconds:g} seconds.")
        except sandbox.SandboxFailed as error:
            return _cannot_run(str(error))
        return self._verdict(failure, program) if failure else CheckResult("passed")

    async def _run(self, program: str | None, seconds: float) -> Any:
        return await sandbox.run(
            seconds,
            tests=self.source,
            uncalled=_uncalled(self.source),
            program=program,
            checks_annotations=sys.version_info < (3, 14),
        )

    def _verdict(self, failure: dict[str, Any], program: str) -> CheckResult:
        said = failure["error"][:LONGEST_MESSAGE].encode(errors="replace").decode()
        if failure["is_lacking"]:
            return _cannot_run(said)
        if failure["was_printed"] and re.search(r"""(?i)["'](?:fail|wrong|incorrect)""", program):
            return CheckResult("unchecked", "A printed failure may be the program's own value.")
        if line := failure["program_line"]:
            said += f", at `{_line(program, line)}`"
        if failure["test_line"]:
            said = f"The test `{_line(self.source, failure['test_line'])}` failed. {said}"
        return CheckResult("rejected", said, line=line)


def _uncalled(source: str) -> list[str]:
    """The functions that test the program, but may never be called. One that nothing calls, and
    that cannot be run as it is, is an error."""
    try:
        tree = parse_python(source)
        with warnings.catch_warnings(action="ignore"):
            compile(tree, "tests", "exec", dont_inherit=True)
    except SyntaxError as error:
        raise InputError(
            f"The tests are not valid Python: {error.msg}, in line {error.lineno}."
        ) from None
    if not _asserts(tree):
        raise InputError(f"{_NO_USE}; write `assert` statements, or functions named test_...")
    for node in ast.walk(tree):
        if _checks_nothing(node, source):
            raise InputError(
                f"In the tests, `{ast.unparse(node)[:LONGEST_MESSAGE]}` cannot fail on a wrong "
                "value; write it as `assert result == expected`."
            )
    used, found = set(map(_name, ast.walk(tree))), []
    for parent in ast.walk(tree):
        for own in ast.iter_child_nodes(parent):
            if not isinstance(own, _FUNCTIONS):
                continue
            called = {_name(call.func) for call in ast.walk(own) if isinstance(call, ast.Call)}
            # A helper that only fails, such as a callback that must not be called, is no test.
            has_assert = any(isinstance(node, ast.Assert) for node in ast.walk(own))
            if own.name == "main" or (has_assert and called and parent is tree):
                found.append(own.name)
            if own.name in used or not _asserts(own):
                continue
            takes_program = any(argument.arg in called for argument in own.args.args)
            is_nested = isinstance(parent, _FUNCTIONS)
            if not own.decorator_list and (is_nested or (takes_program and own.name[:4] != "test")):
                raise InputError(
                    f"The tests define `{own.name}`, and never call it; add the call, as in "
                    f"{own.name}(my_function), or {own.name}({{column}}) if a column names it."
                )
            found.append(own.name)
    return found


def _checks_nothing(node: ast.AST, source: str) -> bool:
    """A printed comparison, a printed result with the right one in a comment, or
    `assert add(1, 2), 3`, but not `assert is_prime(7), 7`."""
    match node:
        case ast.Expr(ast.Call(func=ast.Name(id="print"), args=[*_, ast.Call()])):
            return bool(re.search(r"\)\s*#\s*\S", _line(source, node.end_lineno or node.lineno)))
        case ast.Call(func=ast.Name(id="print"), args=[ast.Compare()]):
            return True
        case (
            ast.Assert(test=ast.Call() as call, msg=ast.Constant(value=int() | float()) as message)
            | ast.Call(
                func=ast.Attribute(attr="assertTrue"),
                args=[ast.Call() as call, ast.Constant(value=int() | float()) as message],
            )
        ):
            return message.value is not True and ast.unparse(message) not in ast.unparse(call)
    return False


def _asserts(tree: ast.AST) -> bool:
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr | ast.Return) and node.value:
            value = node.value
            if isinstance(value, ast.Compare | ast.BoolOp | ast.Tuple | ast.UnaryOp):
                return True
            if isinstance(value, ast.Constant) and ">>>" in str(value.value):
                return True
        if isinstance(node, ast.Assert | ast.Raise) or _ASSERTING.search(_name(node)):
            return True
    return False


def _name(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _line(text: str, number: int) -> str:
    return "".join(_LINE_END.split(text)[number - 1 : number]).strip()[:LONGEST_MESSAGE]


def _cannot_run(why: str) -> CheckResult:
    return CheckResult("unchecked", f"The sandbox cannot run this program: {why.rstrip('.')}.")
