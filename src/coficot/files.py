"""Writing a file so that it appears whole or not at all, and telling whether one has changed."""

import errno
import hashlib
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from coficot.errors import CoficotError


@contextmanager
def atomic_write(path: Path, fix: str = "choose another path") -> Iterator[Path]:
    """Yield a temporary path to write to, which then takes the place of `path`.

    A file that is replaced keeps its mode and owner, and a link still points to it.
    """
    try:
        target = Path(os.path.realpath(path))
        old = _replaced(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        # Always the same name, so that the next write clears what a killed one left.
        name = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]
        partial = target.with_name(f".{name}.partial")
        with _claimed(partial, 0o600 if old else 0o666):
            try:
                yield partial
                if old:
                    _copy_permissions(old, partial)
                partial.replace(target)
            except BaseException:
                partial.unlink(missing_ok=True)
                raise
    except OSError as error:
        raise CoficotError(f"{path} cannot be written ({error.strerror}); {fix}.") from error


def _replaced(target: Path) -> os.stat_result | None:
    try:
        old = target.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(old.st_mode):
        raise OSError(errno.EINVAL, "it is not a regular file")
    return old


def _copy_permissions(old: os.stat_result, partial: Path) -> None:
    # Not every user may give a file away, and not every file system has owners or modes.
    for user, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError, AttributeError):
            os.chown(partial, user, group)
    with suppress(OSError):
        partial.chmod(stat.S_IMODE(old.st_mode))


@contextmanager
def _claimed(partial: Path, mode: int) -> Iterator[None]:
    """Make `partial` anew, once no living writer has it. A lock ends with its process."""
    if sys.platform == "win32":  # There, a file that a writer has open cannot be removed.
        partial.unlink(missing_ok=True)
        yield
        return
    import fcntl

    while True:
        try:
            file, is_new = os.open(partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode), True
        except FileExistsError:
            try:
                file, is_new = os.open(partial, os.O_RDWR | os.O_NOFOLLOW), False
            except FileNotFoundError:
                continue
        try:
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(file, fcntl.LOCK_EX)
            if not _is_at(file, partial):
                continue
            if is_new:
                yield
                return
            partial.unlink()
        finally:
            os.close(file)


def _is_at(file: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file), path.stat())
    except FileNotFoundError:
        return False


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
