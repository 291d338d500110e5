"""Writing a file so that it appears whole or not at all."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from coficot.errors import CoficotError


@contextmanager
def atomic_write(path: Path, fix: str = "choose another path") -> Iterator[Path]:
    """Yield a temporary path to write to, which then takes the place of `path`."""
    # A name of its own, so that two writers of one file cannot mix their bytes.
    partial = path.parent / f".{uuid.uuid4().hex[:12]}.partial"
    try:
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise CoficotError(f"{path} cannot be written ({error.strerror}); {fix}.") from error
