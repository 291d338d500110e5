"""Users' strategies, scorers and extractors: given in Python, or named as `module:name` or
`file.py:name`. Only the command line, a config file or Python may name code."""

import ast
import hashlib
import importlib
import inspect
import re
import sys
import tempfile
import traceback
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from coficot.errors import CoficotError, InputError

_DOTTED = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_REFERENCE = re.compile(rf"(.+\.py|{_DOTTED}):({_DOTTED})")
_OWN_FOLDER = Path(__file__).parents[1]


def names_code(text: object) -> bool:
    return isinstance(text, str) and _REFERENCE.fullmatch(text.strip()) is not None


@dataclass(frozen=True)
class UserCode:
    name: str
    """As the user wrote it, or a Python object's own name."""
    value: Any = field(repr=False, compare=False)
    root: Path | None = field(default=None, repr=False, compare=False)
    sources: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """By path under `root`: the code's own file first, then the files there that it imports."""

    @classmethod
    def of(cls, value: Any) -> "UserCode":
        return cls(getattr(value, "__name__", type(value).__name__), value)

    @classmethod
    def load(cls, reference: str, instantiate: bool = True) -> "UserCode":
        """A class stands for an object of it, unless it is a type that is wanted."""
        reference = reference.strip()
        return _load(reference, reference.rpartition(":")[0], Path.cwd(), instantiate)

    @cached_property
    def digest(self) -> str | None:
        """Changes with any edit to the sources. `None` for an object that was given in Python."""
        whole = repr((self.name.rpartition(":")[2], *self.sources.values()))
        return hashlib.sha256(whole.encode()).hexdigest()[:16] if self.sources else None

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        """With its sources, so that a worker on another machine runs the very same code."""
        if self.root is None:
            return UserCode, (self.name, self.value)
        instantiate = not inspect.isclass(self.value)
        if _is_installed(self.root):
            return UserCode.load, (self.name, instantiate)
        return _from_sources, (self.name, tuple(self.sources.items()), instantiate)


@contextmanager
def errors_explained(named: Collection[UserCode]) -> Iterator[None]:
    """An exception in named code becomes a sentence that says where it was raised."""
    try:
        yield
    except CoficotError:
        raise
    except Exception as error:
        files = {code.root / path: code for code in named if code.root for path in code.sources}
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if (file := Path(frame.filename)) in files:
                raise CoficotError(
                    f"Your code raised {_described(error)} in {frame.name}, at line "
                    f"{frame.lineno} of {file.name}; correct it and run again."
                ) from error
            if file.is_relative_to(_OWN_FOLDER):
                break
        raise


def _load(reference: str, place: str, folder: Path, instantiate: bool) -> UserCode:
    attribute = reference.rpartition(":")[2]
    try:
        if place.endswith(".py"):
            file = (folder / Path(place).expanduser()).resolve()
            module, root = _run_file(file, file.read_bytes()), file.parent
        else:
            _make_importable(folder)
            module = importlib.import_module(place)
            file = Path(inspect.getfile(module))
            root = file.parents[place.count(".") + (file.stem == "__init__")]
        if not hasattr(module, attribute.partition(".")[0]):
            raise InputError(f"{place} defines no `{attribute}`; check the name in {reference}.")
        value = attrgetter(attribute)(module)
        value = value() if instantiate and inspect.isclass(value) else value
        # An installed package's neighbours are libraries, not the user's own files.
        within = root / file.relative_to(root).parts[0] if _is_installed(root) else root
        return UserCode(reference, value, root, _sources(file, root, within, {}))
    except CoficotError:
        raise
    except Exception as error:
        raise InputError(
            f"{reference} cannot be loaded: {_described(error)}. Name code as file.py:name or "
            "module:name, from the current folder."
        ) from error


@cache
def _run_file(file: Path, source: bytes) -> ModuleType:
    """Once for each version of a file, so that a strategy and a scorer in it share its state."""
    _make_importable(file.parent)
    # Under a name of its own, since a user's `vote.py` or `random.py` must shadow nothing.
    module = ModuleType(f"_coficot_{hashlib.sha256(bytes(file) + source).hexdigest()[:16]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    return module


def _make_importable(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()


def _sources(file: Path, root: Path, within: Path, found: dict[str, bytes]) -> dict[str, bytes]:
    """By reading imports, so that those inside functions count too."""
    if not file.is_relative_to(within) or file.suffix != ".py" or not file.is_file():
        return found
    if (path := file.relative_to(root).as_posix()) not in found:
        found[path] = file.read_bytes()
        packages = [folder / "__init__.py" for folder in file.parents if root in folder.parents]
        for other in [*packages, *_imported_files(found[path], file, root)]:
            _sources(other, root, within, found)
    return found


def _imported_files(source: bytes, file: Path, root: Path) -> Iterator[Path]:
    """Where each import would be if it were one of the user's own files."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules = [root.joinpath(*alias.name.split(".")) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = file.parents[node.level - 1] if node.level else root
            package = start.joinpath(*(node.module or "").split("."))
            modules = [package, *(package / alias.name for alias in node.names)]
        else:
            continue
        for module in modules:
            yield from (Path(f"{module}.py"), module / "__init__.py")


def _from_sources(
    reference: str, sources: tuple[tuple[str, bytes], ...], instantiate: bool
) -> UserCode:
    place = reference.rpartition(":")[0]
    folder = Path(_unpacked(sources).name)
    return _load(reference, sources[0][0] if place.endswith(".py") else place, folder, instantiate)


@cache
def _unpacked(sources: tuple[tuple[str, bytes], ...]) -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory(prefix="coficot-")
    for path, source in sources:
        Path(folder.name, path).parent.mkdir(parents=True, exist_ok=True)
        Path(folder.name, path).write_bytes(source)
    sys.path.insert(0, folder.name)  # Before any older copy that this machine has.
    return folder


def _is_installed(root: Path) -> bool:
    return root.name in ("site-packages", "dist-packages") or root.is_relative_to(
        Path(sys.base_prefix, "lib")
    )


def _described(error: Exception) -> str:
    text = " ".join(str(error).split())[:300].rstrip(".")
    return f"{type(error).__name__} ({text})" if text else type(error).__name__
