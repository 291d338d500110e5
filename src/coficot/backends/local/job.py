"""What the scheduler runs, and what comes of it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray
from torch import Tensor

from coficot.backends.local.model_runners import TokenSequence
from coficot.backends.local.sampling import Draw, Drawn
from coficot.errors import BackendError, CoficotError
from coficot.records import Completion, Failure, Request, Usage


class WorkResult(NamedTuple):
    reply: Completion | Failure
    prompt: tuple[int, ...] = ()
    states: NDArray[Any] | None = None


class Delivery:
    """Hands over one request's result, at most once."""

    def __init__(self, request: Request, deliver: Callable[[WorkResult], None]) -> None:
        self.request = request
        self.over = False
        """Answered or cancelled. Any thread may set this; the scheduler then drops its jobs."""
        self.used = Usage(calls=1)
        """So far, for the bill of a request that is cancelled."""
        self._deliver = deliver

    def send(self, result: WorkResult) -> None:
        if not self.over:
            self.over = True
            self._deliver(result)

    def fail(self, error: CoficotError) -> None:
        self.send(WorkResult(Failure(self.request, error)))

    def fail_on_nan(self) -> None:
        self.fail(BackendError("The model's output is not a number; set `precision` to exact."))


class Job(Protocol):
    """One sequence. It is dropped when `advance` appends no token to its row."""

    row: TokenSequence
    delivery: Delivery

    def wanted(self) -> Draw | int:
        """How to draw the next token, or which one to take."""
        ...

    def advance(self, drawn: Drawn, logits: Tensor, state: Tensor | None) -> Sequence["Job"]:
        """Take what the model made of the row's last token. Gives any further jobs to run."""
        ...
