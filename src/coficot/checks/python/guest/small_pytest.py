"""What tests get from `import pytest` in the sandbox: the parts that tests of a function use."""

import math
import re
import unittest
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Number
from types import SimpleNamespace
from typing import Any, NoReturn


class _Caught(SimpleNamespace):
    def match(self, pattern: str) -> bool:
        said = str(self.value)
        assert re.search(pattern, said), f"{said!r} does not match {pattern!r}"
        return True

    def __getattr__(self, name: str) -> NoReturn:
        __getattr__(f"ExceptionInfo.{name}")


@contextmanager
def raises(expected: Any, match: str = "") -> Iterator[_Caught]:
    caught = _Caught()
    try:
        yield caught
    except expected as error:
        caught.value, caught.type = error, type(error)
        caught.match(match)
    else:
        fail(f"it did not raise {getattr(expected, '__name__', expected)}")


class approx:
    def __init__(self, expected: Any, rel: float | None = None, abs: float | None = None) -> None:
        self.expected = expected
        self.rel = rel if rel is not None else 1e-6 if abs is None else 0.0
        self.abs = 1e-12 if abs is None else abs

    def __eq__(self, actual: Any) -> bool:
        expected = self.expected
        if isinstance(expected, Mapping):
            same = isinstance(actual, Mapping) and actual.keys() == expected.keys()
            return same and all(actual[key] == self._near(expected[key]) for key in expected)
        if isinstance(expected, list | tuple):
            return isinstance(actual, list | tuple) and [*actual] == [*map(self._near, expected)]
        if actual == expected or not all(isinstance(own, Number) for own in (actual, expected)):
            return bool(actual == expected)
        reach = max(self.rel * float(abs(expected)), self.abs)
        return math.isfinite(reach) and abs(actual - expected) <= reach

    def __repr__(self) -> str:
        return f"about {self.expected!r}"

    def _near(self, expected: Any) -> "approx":
        return approx(expected, self.rel, self.abs)


def fail(reason: str = "") -> NoReturn:
    raise AssertionError(reason)


def skip(reason: str = "") -> NoReturn:
    raise unittest.SkipTest(reason)


def main(*_: object) -> int:
    """The runner collects the tests."""
    return 0


def fixture(function: Any = None, autouse: bool = False, **_: object) -> Any:
    if function is None:
        return lambda own: fixture(own, autouse)
    function.is_fixture, function.autouse = True, autouse
    return function


class _Marks:
    def parametrize(self, names: Any, cases: Any, **_: object) -> Callable[[Any], Any]:
        listed = re.findall(r"\w+", names) if isinstance(names, str) else names
        is_bare = isinstance(names, str) and len(listed) == 1
        given = [dict(zip(listed, [own] if is_bare else own, strict=True)) for own in cases]

        def marked(test: Any) -> Any:
            earlier = getattr(test, "pytest_cases", [{}])
            test.pytest_cases = [old | new for old in earlier for new in given]
            return test

        return marked

    def skipif(self, condition: object, reason: str = "") -> Any:
        return unittest.skipIf(condition, reason)

    def __getattr__(self, name: str) -> Any:
        def mark(test: Any = None, *_: object, **__: object) -> Any:
            if not callable(test):
                return mark
            return unittest.skip(name)(test) if name in ("skip", "xfail") else test

        return mark


mark = _Marks()


def __getattr__(name: str) -> NoReturn:
    raise (AttributeError if name.startswith("__") else ImportError)(f"it has no pytest.{name}")
