"""The sandbox is a snapshot of CPython after it has run this file.

It has no files to import from afterwards, so the standard library is imported now.
"""

import importlib
import json
import pkgutil
import sys
from contextlib import suppress
from types import ModuleType

_LEFT_OUT = {"antigravity", "this", "idlelib", "tkinter", "turtle", "turtledemo", "pydoc_data"}
_LEFT_OUT |= {"ensurepip", "venv", "test", "__main__"}


def _import(name: str) -> None:
    if name.rpartition(".")[2] not in _LEFT_OUT:
        with suppress(Exception):
            for inner in pkgutil.iter_modules(
                getattr(importlib.import_module(name), "__path__", [])
            ):
                _import(f"{name}.{inner.name}")


for _name in sorted(sys.stdlib_module_names):
    _import(_name)


class WitWorld:
    def run(self, modules: str, request: str) -> str:
        """`modules` are sources by name. The last one's `main` answers the request."""
        for name, source in json.loads(modules).items():
            module = sys.modules[name] = ModuleType(name)
            exec(compile(source, name, "exec"), vars(module))
        return json.dumps(module.main(**json.loads(request)))
