"""A program against the user's tests, in CPython compiled to WebAssembly."""

from coficot.checks.python.check import PythonTests

__all__ = ["PythonTests"]
