"""What is known about one question so far: plain data, with no I/O."""

from dataclasses import dataclass, field
from functools import lru_cache

from coficot.errors import CoficotError
from coficot.records import Chain, Round

DIRECT = "d"
"""In place of a round's number, in the id of a direct reply that came before the samples."""


@dataclass(slots=True)
class RunState:
    k: int
    """The most chains that may be sampled."""
    greedy: bool = False
    """Every sample would be the same chain, so agreement is no evidence."""
    is_steered: bool = False
    """Chains are refined for differing from one answer, so their agreeing then is no evidence."""
    members: int = 1
    """How many members of a panel take turns."""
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
    probabilities: list[dict[str, float]] = field(default_factory=list)
    """The model's, by answer, where they stand for the vote. A pair has one for each order."""
    passed: str | None = None
    """The id of the chain that a check has proven right."""
    repaired: set[str] = field(default_factory=set)
    """The ids of the rejected chains whose repair has been tried."""
    escalated: bool = False
    notes: list[str] = field(default_factory=list)

    failed_calls: int = 0
    failed_waves: int = 0
    """Waves started since a sample last arrived."""
    error: CoficotError | None = None
    """The first failure since a sample last arrived."""
    scorer_failed: bool = False
    idle_calls: int = 0
    """Times that a strategy has waited when no chain was running."""
    wave_seconds: float = 0.0
    """How long the last wave of samples took."""

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def sample_of(self, chain: Chain) -> Chain:
        """The sample that a refined chain descends from."""
        while chain.origin:
            chain = self.chains[chain.origin.parent]
        return chain

    def one_for_each_sample(self) -> list[Chain]:
        """The pool without second descendants of one sample, whose agreement is no evidence."""
        pool = [self.chains[chain_id] for chain_id in self.pool]
        pool = [self.sample_of(chain) for chain in pool] if self.is_steered else pool
        return list({self.sample_of(chain).id: chain for chain in pool}.values())

    def in_order(self) -> list[Chain]:
        """Every chain by round and index, since the order of arrival is chance."""
        return sorted(self.chains.values(), key=lambda chain: position(chain.id))


@lru_cache(maxsize=1 << 12)
def position(chain_id: str) -> tuple[int, int]:
    """A chain's round, and its index in the round."""
    round_number, _, index = chain_id.partition(".")
    return -1 if round_number == DIRECT else int(round_number), int(index)
