"""What is known about one question so far: plain data, with no I/O."""

from dataclasses import dataclass, field
from functools import lru_cache

from coficot.errors import CoficotError
from coficot.records import Chain, Round


@dataclass(slots=True)
class RunState:
    k: int
    """The most chains that may be sampled."""
    greedy: bool = False
    """Every sample would be the same chain, so agreement is no evidence."""
    drawn: int = 0
    """Samples started, whether they ended, failed or were cancelled."""
    running: int = 0

    chains: dict[str, Chain] = field(default_factory=dict)
    """Every chain by its id, with its latest scores."""
    pool: list[str] = field(default_factory=list)
    """The ids of the chains that vote."""
    scored: set[str] = field(default_factory=set)
    step_scored: set[str] = field(default_factory=set)
    rounds: list[Round] = field(default_factory=list)
    escalated: bool = False
    notes: list[str] = field(default_factory=list)

    failed_calls: int = 0
    failed_waves: int = 0
    """Waves started since a sample last arrived."""
    error: CoficotError | None = None
    """The first failure since a sample last arrived."""
    scorer_failed: bool = False
    wave_seconds: float = 0.0
    """How long the last wave of samples took."""

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def in_order(self) -> list[Chain]:
        """Every chain by round and index, since the order of arrival is chance."""
        return sorted(self.chains.values(), key=lambda chain: position(chain.id))


@lru_cache(maxsize=1 << 12)
def position(chain_id: str) -> tuple[int, int]:
    """A chain's round, and its index in the round."""
    round_number, _, index = chain_id.partition(".")
    return int(round_number), int(index)
