"""Hidden states beside a run store: a NumPy file for each chain, with a row for each step."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coficot.backends.base import Identity
from coficot.backends.cache import call_key
from coficot.errors import BackendError, CoficotError
from coficot.files import atomic_write
from coficot.method import steps
from coficot.records import Chain, Completion, Message

if TYPE_CHECKING:
    from numpy.typing import NDArray

FOLDER = "states-1"
"""The number is the format's version."""


@dataclass(frozen=True)
class StateFolder:
    directory: Path
    identity: Identity

    def save(self, reply: Completion, states: "NDArray[Any]") -> None:
        """Keep the mean over each step that has tokens: all that `ProbeScorer` ever sees."""
        import numpy as np

        counts = [step.tokens for step in steps.of(reply) if step.tokens]
        # Tokens that end before the first character, such as half a glyph, belong to no step.
        edges = accumulate(counts, initial=sum(token.end <= 0 for token in reply.tokens))
        means = [states[start:end].mean(0, dtype=np.float32) for start, end in pairwise(edges)]
        path = self._path(reply.request.messages, reply.text)
        fix = "free some disk space and run the same command again"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(path, fix) as partial, partial.open("wb") as file:
                np.save(file, np.array(means, np.float16))
        except OSError as error:
            raise BackendError(
                f"{path.parent} cannot be made ({error.strerror}); {fix}."
            ) from error
        except CoficotError as error:
            raise BackendError(str(error)) from error

    def load(self, prompt: Sequence[Message], chain: Chain) -> "NDArray[Any] | None":
        """`None` if the chain's file is missing or damaged."""
        import numpy as np

        try:
            means: NDArray[Any] = np.load(self._path(prompt, chain.text))
        except (OSError, ValueError, EOFError):
            return None
        whole = means.ndim == 2 and len(means) == sum(step.tokens > 0 for step in chain.steps)
        return means if whole and np.isfinite(means).all() else None

    def _path(self, prompt: Sequence[Message], text: str) -> Path:
        return self.directory / FOLDER / f"{call_key(self.identity, prompt, text)[:32]}.npy"
