"""Runs inside the sandbox: a program, and then every test that the user's text defines."""

import ast
import asyncio
import builtins
import doctest
import importlib
import inspect
import re
import symtable
import sys
import time
import traceback
import unittest
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial, wraps
from itertools import product
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

Namespace = dict[str, Any]

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SEVERAL = (ast.Tuple, ast.List, ast.ListComp, ast.GeneratorExp)
_OUTSIDE = ("open", "socket", "subprocess", "tempfile", "os", "_thread")
_LACKS = (ImportError, MemoryError)
_LACKS_SAYING = ("to convert to C", "index-sized", "new thread", "EOF when reading", "time zone")
_SAYS_FAILED = re.compile(
    r"(?:.*(?:[✗✘❌]|(?<!\b0 )\bFAIL(?:ED)?\b)"
    r"|(?i:\W*(?:test(?: case)?(?: \S+)? )?(?:fail(?:ed)?|wrong|incorrect)\b))"
    r"(?i:(?![^\d]*\b0\W*$|\W*0 fail|.*(?:as expected|correctly|\[\])| tests| cases))"
)
_SYSTEM_MODULES = ("os", "signal", "time", "socket")


class FailurePrinted(AssertionError):
    """No assertion failed."""


def main(
    tests: str, uncalled: list[str], program: str | None, checks_annotations: bool = False
) -> dict[str, Any]:
    """Why the program failed, if it did. With none, whether the tests can fail at all.

    `uncalled` are the functions that are tests whatever their names, and may never be called.
    """
    _fill_gaps()
    if program is None:
        return {"can_fail": any(_fails_on(own, tests, uncalled) for own in _nonsense())}
    reached: list[str] = []

    def watch(event: str, _: object) -> None:
        if event.partition(".")[0] in _OUTSIDE:
            files = {frame.f_code.co_filename for frame, _ in traceback.walk_stack(None)}
            reached.extend(files & {"program", "tests"})

    sys.addaudithook(watch)
    module = sys.modules["solution"] = ModuleType("solution")
    try:
        exec(compile(program, "program", "exec", dont_inherit=True), vars(module))
        if checks_annotations:
            _evaluate_annotations(vars(module))
        _lend_modules(tests, program, vars(module))
        _Tests(vars(module), uncalled).run(tests)
    except BaseException as error:
        frames = traceback.walk_tb(error.__traceback__)
        lines = {frame.f_code.co_filename: line for frame, line in frames}
        return {
            "error": f"{type(error).__name__}: {error}".removesuffix(": ")[:2000],
            # A program may have caught the refusal, and gone wrong for that reason.
            "is_lacking": bool(reached) or _is_lacking(error),
            "was_printed": isinstance(error, FailurePrinted),
            "program_line": lines.get("program"),
            "test_line": lines.get("tests"),
        }
    return {}


def _is_lacking(error: BaseException) -> bool:
    if isinstance(error, AttributeError) and isinstance(error.obj, ModuleType):
        return error.obj.__name__ in _SYSTEM_MODULES
    if isinstance(error, OSError) and error.errno:
        return True
    return isinstance(error, _LACKS) or any(words in str(error) for words in _LACKS_SAYING)


def _evaluate_annotations(namespace: Namespace) -> None:
    """Before 3.14, `List[int]` with no import is an error."""
    for own in [*namespace.values()]:
        for member in [own, *(vars(own).values() if isinstance(own, type) else ())]:
            if getattr(member, "__module__", None) == "solution":
                getattr(member, "__annotations__", None)


class _Nonsense(MagicMock):
    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name) if name.startswith("_") else self


def _nonsense() -> Iterator[MagicMock]:
    """Functions whose result is true of everything, true of nothing, and `None`."""
    for truth in (True, False):
        own = _Nonsense()
        for name in ("bool", "contains", "eq", "ne", "lt", "le", "gt", "ge"):
            getattr(own, f"__{name}__").return_value = truth
        own.return_value = own
        yield own
    yield MagicMock(return_value=None)


def _fails_on(nonsense: MagicMock, tests: str, uncalled: list[str]) -> bool:
    """On a program that has it under every name."""
    sys.modules["solution"] = nonsense
    try:
        _Tests(dict.fromkeys(_free_names(tests), nonsense), uncalled).run(tests)
    except BaseException as error:
        return isinstance(error, AssertionError) or nonsense.return_value is not None
    return False


def _free_names(source: str) -> set[str]:
    """The global names that it reads, but for built-in ones."""
    names, scopes = set(), [symtable.symtable(source, "source", "exec")]
    for scope in scopes:
        scopes += scope.get_children()
        symbols = scope.get_symbols()
        names |= {own.get_name() for own in symbols if own.is_global() and own.is_referenced()}
    return names - vars(builtins).keys()


def _lend_modules(tests: str, program: str, namespace: Namespace) -> None:
    """Tests may count on the program to import `math`. A program may not count on the tests."""
    symbols = symtable.symtable(tests, "tests", "exec").get_symbols()
    lent = (_free_names(tests) & sys.stdlib_module_names) - namespace.keys()
    lent &= set(re.findall(r"(\w+)\.", tests))
    imported = {own.get_name() for own in symbols if own.is_imported()}
    if missing := (_free_names(program) - namespace.keys()) & (lent | imported):
        raise NameError(f"name {min(missing)!r} is not defined")
    namespace |= {name: importlib.import_module(name) for name in lent}


@dataclass
class _Tests:
    namespace: Namespace
    uncalled: list[str]
    failures: list[str] = field(default_factory=list)
    printed: list[str] = field(default_factory=list)

    def run(self, source: str) -> None:
        tree = ast.fix_missing_locations(_Stricter().visit(ast.parse(source)))
        symbols = symtable.symtable(ast.unparse(tree), "tests", "exec").get_symbols()
        defined = [own.get_name() for own in symbols if own.is_assigned()]
        imported = {own.get_name() for own in symbols if own.is_imported()}
        shadowed = [self.namespace.get(name) for name in (*defined, *imported)]
        if any(callable(own) or isinstance(own, ModuleType) for own in shadowed):
            self.namespace = dict(self.namespace)  # The program keeps its own helper of that name.
        if "from solution import" in source:  # These tests take only what they ask for.
            hidden = self.namespace.keys() & {name for name in dir(builtins) if name[0] != "_"}
            if hidden:
                self.namespace = {k: v for k, v in self.namespace.items() if k not in hidden}
        started: set[str] = set()
        self.namespace |= {"__name__": "__main__", "__started__": started, "__failed__": self._note}
        self.namespace |= {"__print__": self._print, "__file__": "tests"}
        for statement in tree.body:
            self._execute(statement)
        for hook in ("setup_module", "setUpModule"):
            _hook(self.namespace, hook, None)
        for name in defined:
            own = self.namespace.get(name)
            if isinstance(own, type) and own.__module__ == "__main__":
                self._run_class(own)
            elif name not in started and self._is_test(name, own):
                self._run_function(own, self.namespace)
        for node in ast.walk(tree):
            if isinstance(node, ast.Expr) and ">>>" in str(
                text := getattr(node.value, "value", "")
            ):
                _run_examples(str(text), self.namespace)
        if "testmod(" in source:
            _run_programs_examples()
        if self.failures:  # The tests caught it, as to print a summary.
            raise AssertionError(self.failures[0])
        if self.printed:
            raise FailurePrinted(self.printed[0])

    def _note(self, test: str, message: object) -> object:
        self.failures.append(f"{test}: {message}")
        return message

    def _print(self, *parts: object, **options: Any) -> None:
        """Tests may only print that they failed."""
        print(*parts, **options)
        if _SAYS_FAILED.match(said := " ".join(map(str, parts))):
            self.printed.append(said)

    def _execute(self, statement: ast.stmt) -> None:
        """The tests may end with `sys.exit(0)`. The program may not."""
        try:
            exec(compile(ast.Module([statement], []), "tests", "exec"), self.namespace)
        except SystemExit as error:
            frames = traceback.walk_tb(error.__traceback__)
            if error.code or any(frame.f_code.co_filename == "program" for frame, _ in frames):
                raise

    def _is_test(self, name: str, function: Any) -> bool:
        if not inspect.isroutine(function) or hasattr(function, "is_fixture"):
            return False
        is_hook = name.lower().startswith(("_", "setup", "teardown"))
        is_forgotten = name in self.uncalled and _required(function) in ([], ["self"])
        return name.lower().startswith("test") or (is_forgotten and not is_hook)

    def _run_class(self, owner: type) -> None:
        members = {name: getattr(owner, name, None) for name in dir(owner) if name[:2] != "__"}
        for inner in vars(owner).values():
            if isinstance(inner, type) and inner.__qualname__.startswith(f"{owner.__qualname__}."):
                self._run_class(inner)
        names = [
            name for name, own in members.items() if name[0] != "_" and self._is_test(name, own)
        ]
        if issubclass(owner, unittest.TestCase):
            unittest.TestSuite(_case(owner, own) for own in names).run(result := _FirstFailure())
            if result.failure:
                raise result.failure
            if result.expectedFailures:
                self.failures.clear()
        # A class that only lends its tests to others is run through those.
        elif names and (owner.__name__.startswith("Test") or not owner.__subclasses__()):
            _hook(members, "setup_class", owner)
            for name in [] if getattr(owner, "__unittest_skip__", False) else names:
                instance = owner()
                bound = {own: getattr(instance, own) for own in members if callable(members[own])}
                self._run_function(bound[name], self.namespace | bound)

    def _run_function(self, test: Any, scope: Namespace) -> None:
        kind = "method" if inspect.ismethod(test) else "function"
        shared = getattr(getattr(test, "__self__", None), "pytest_cases", [{}])
        for outer, inner in product(shared, getattr(test, "pytest_cases", [{}])):
            with suppress(unittest.SkipTest), ExitStack() as cleanup:
                _hook(scope, f"setup_{kind}", test)
                cleanup.callback(_hook, scope, f"teardown_{kind}", test)
                value = partial(_argument, values=outer | inner, scope=scope, cleanup=cleanup)
                for name, own in [*scope.items()]:
                    if inspect.isroutine(own) and getattr(own, "autouse", False):
                        value(name)
                if _finish(test(**{name: value(name) for name in _required(test)})) is False:
                    raise AssertionError(f"{test.__name__} returned False")


def _required(function: Any) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    named = (own for own in parameters if own.kind not in (own.VAR_POSITIONAL, own.VAR_KEYWORD))
    names = [own.name for own in named if own.default is own.empty]
    return names[: len(names) - len(getattr(function, "patchings", ()))]


def _case(owner: type[unittest.TestCase], name: str) -> unittest.TestCase:
    """A plain `TestCase` would pass an async test without running it."""
    case = owner(name)
    test = getattr(case, name)
    if not isinstance(case, unittest.IsolatedAsyncioTestCase):
        setattr(case, name, wraps(test)(lambda: _finish(test())))
    return case


def _hook(scope: Namespace, name: str, argument: object) -> None:
    if hook := scope.get(name):
        hook(*[argument] * len(_required(hook)))


def _argument(name: str, values: Namespace, scope: Namespace, cleanup: ExitStack) -> Any:
    if name not in values:
        fixture: Any = scope.get(name)
        if not hasattr(fixture, "is_fixture"):
            raise ImportError(f"it has no fixture `{name}`")
        made = fixture(
            **{own: _argument(own, values, scope, cleanup) for own in _required(fixture)}
        )
        if isinstance(made, Generator):
            cleanup.callback(next, made, None)
            made = next(made)
        values[name] = made
    return values[name]


def _finish(result: Any) -> Any:
    if inspect.iscoroutine(result):
        return asyncio.run(result)
    return list(result) if isinstance(result, Generator) else result


def _run_examples(text: str, namespace: Namespace) -> None:
    examples = doctest.DocTestParser().get_doctest(text, namespace, "tests", None, 0)
    try:
        doctest.DebugRunner(verbose=False).run(examples)
    except doctest.DocTestFailure as failure:
        source, wanted = failure.example.source.strip(), failure.example.want.strip()
        raise AssertionError(f"{source} gives {failure.got.strip()}, not {wanted}") from None
    except doctest.UnexpectedException as failure:
        raise failure.exc_info[1] from None


def _run_programs_examples() -> None:
    program = vars(sys.modules["solution"]) if "solution" in sys.modules else {}
    defined = [own for own in program.values() if getattr(own, "__module__", None) == "solution"]
    members = [member for own in defined if isinstance(own, type) for member in vars(own).values()]
    for own in (*defined, *filter(callable, members)):
        _run_examples(own.__doc__ or "", program)


class _FirstFailure(unittest.TestResult):
    failure: BaseException | None = None

    def addError(self, test: Any, error: Any) -> None:
        self.failure = self.failure or (error and error[1])

    def addFailure(self, test: Any, error: Any) -> None:
        self.addError(test, error)

    def addSubTest(self, test: Any, subtest: Any, error: Any) -> None:
        self.addError(test, error)


class _Stricter(ast.NodeTransformer):
    """Tests as their writer meant them, with the values in a failed comparison's message."""

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.Module | ast.ClassDef):
            # A second test of the same name would replace the first.
            named = [own for own in node.body if isinstance(own, (*_FUNCTIONS, ast.ClassDef))]
            last = {own.name: own for own in named}
            for own in named:
                if own.name.lower().startswith("test") and last[own.name] is not own:
                    own.name += f"_{own.lineno}"
        elif isinstance(node, _FUNCTIONS):
            has_text = ast.get_docstring(node) is not None
            node.body.insert(has_text, ast.Expr(_at(node, f"__started__.add({node.name!r})")))
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None  # Reading a test's signature would evaluate it.
        return super().generic_visit(node)

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        """A comparison alone on its line lacks only its `assert`."""
        match node.value:
            case ast.Call(func=ast.Name(id="print") as function):
                function.id = "__print__"
        if not _is_claim(node.value):
            return node
        return self.visit_Assert(ast.copy_location(ast.Assert(node.value), node))

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        match node.test:  # As they stand, these would always be true.
            case ast.Tuple(elts=[test, message]) if not _is_claim(message):
                node.test, node.msg = test, message
            case several if isinstance(several, _SEVERAL) and _is_claim(several):
                node.test = ast.Call(ast.Name("all", ast.Load()), [several], [])
        test, noted = node.test, _at(node, f"__failed__({ast.unparse(node.test)!r})")
        if isinstance(test, ast.Compare) and len(test.ops) == 1 and not node.msg:
            sign = ast.unparse(ast.Compare(ast.Name(""), test.ops, [ast.Name("")]))
            test.left = ast.NamedExpr(ast.Name("_left", ast.Store()), test.left)
            test.comparators = [ast.NamedExpr(ast.Name("_right", ast.Store()), *test.comparators)]
            node.msg = _at(node, f"f'{{_left!r:.200}}{sign}{{_right!r:.200}}'")
        assert isinstance(noted, ast.Call)
        noted.args.append(node.msg or ast.Constant(""))
        node.msg = noted
        return node


def _is_claim(node: ast.expr) -> bool:
    match node:
        case ast.Compare() | ast.UnaryOp(op=ast.Not()):
            return True
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name in ("all", "isinstance", "isclose")
        case ast.BoolOp(values=parts) | ast.List(elts=parts) | ast.Tuple(elts=parts) if parts:
            return _is_claim(parts[0]) and all(
                _is_claim(own) or isinstance(own, ast.Constant) for own in parts
            )
        case ast.ListComp(elt=part) | ast.GeneratorExp(elt=part):
            return _is_claim(part)
    return False


def _at(place: ast.AST, expression: str) -> ast.expr:
    parsed = ast.parse(expression, mode="eval").body
    for node in ast.walk(parsed):
        ast.copy_location(node, place)
    return parsed


class _Loop(asyncio.BaseEventLoop):
    """The usual loop needs a socket, to be woken by other threads."""

    _selector = SimpleNamespace(select=lambda wait: time.sleep(3600 if wait is None else wait))

    def _process_events(self, events: object) -> None:
        pass

    def _write_to_self(self) -> None:
        pass


def _fill_gaps() -> None:
    for module in (asyncio, asyncio.events):
        vars(module)["new_event_loop"] = _Loop
    asyncio.set_event_loop(_Loop())
    # The tests are collected in any case.
    vars(unittest)["main"] = lambda *_, **__: SimpleNamespace(result=unittest.TestResult())
    vars(doctest)["testmod"] = lambda *_, **__: doctest.TestResults(0, 1)
    for name in ("assertEqual", "assertNotEqual", "assertAlmostEqual"):  # Gone since 3.12.
        setattr(unittest.TestCase, f"{name}s", getattr(unittest.TestCase, name))
    sys.maxsize = 2**63 - 1  # Programs use it for infinity.
