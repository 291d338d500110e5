"""Errors meant for users. Each message is a sentence with the cause and the fix."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class PicklableError(Exception):
    """Survives pickle and copy with its attributes, whatever its constructor takes.

    By default Python calls the constructor with `args`. If that fails, a process pool hangs.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return _without_init, (type(self), self.args), vars(self)


def _without_init(kind: type[Exception], args: tuple[object, ...]) -> Exception:
    return kind.__new__(kind, *args)


class CoficotError(PicklableError):
    """The root of every error that coficot raises on purpose."""

    exit_status = 1


class InputError(CoficotError):
    """A question, file or setting is wrong, and trying again unchanged cannot help."""

    exit_status = 2


class BackendError(CoficotError):
    """A model, server or scorer failed. `status` is the server's HTTP status, if it gave one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def blames_request(self) -> bool:
        """The server refused this one request, which says nothing of its health."""
        return self.status in (400, 413, 422) and not self.stops_run

    @property
    def stops_run(self) -> bool:
        """Every other request would fail too, as with a bad key or a spent account."""
        return False


class ContextFull(InputError):
    """The prompt does not fit the model's context."""


class Filtered(BackendError):
    """A content filter withheld the reply."""

    @property
    def blames_request(self) -> bool:
        return True


class ProtocolError(BackendError):
    """A user's generator or scorer broke its protocol. That is a bug, so no run goes on past it."""


class BudgetSpent(CoficotError):
    """A call was not made, because it might have exceeded a budget."""


class BudgetTooSmall(InputError):
    """Not even a question's first call fits its budget."""


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Wrap the imports of an optional dependency, so that a missing one names its extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs the package {error.name}; install the `{extra}` extra "
            f'(pip install ".[{extra}]" in a clone of coficot).'
        ) from error
