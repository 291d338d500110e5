"""Objects and lists of labels: a vote for each field, until the fields that matter settle."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from coficot.answers.declared import Schema, SeveralLabels
from coficot.answers.declared.field_votes import Ballot, Field, FieldMerger, is_under
from coficot.answers.declared.json_values import dumps
from coficot.method.confidence import chance_of_winning, support
from coficot.method.consensus import Consensus, Result, decide_all, led_by
from coficot.method.state import RunState
from coficot.method.stopping import Decision, Progress, StoppingRule, decide
from coficot.method.voting import ranked, weights
from coficot.records import Answer, Chain, FieldVote, Vote

MOST_NAMED_FIELDS = 8
MOST_SCATTERED = 8
"""If so many samples all differ on a field, as they do on a summary, more will not settle it."""
_WINNER = "0"

Pattern = tuple[str | None, ...]
"""How the samples split on a ballot. Ballots that split them alike are one piece of evidence."""


@dataclass(frozen=True)
class FieldConsensus(Consensus):
    declared: Schema | SeveralLabels
    vote_on: Sequence[str] = ()
    """The fields that matter. By default, all but the reasoning."""
    confidence: float = 0.85
    """How sure they must be together."""
    merges: bool = True
    """Off, the winner of the vote on whole answers is the result, as in best-of-k."""
    _merged: dict[object, tuple[Any, list[Field]]] = field(default_factory=dict, compare=False)
    """The last merge, which each decision on one pool needs again."""
    _values: dict[str, Any] = field(default_factory=dict, compare=False)
    _item_keys: dict[int, list[str]] = field(default_factory=dict, compare=False)

    def decide(self, rule: StoppingRule, progress: Progress) -> Decision:
        pool = progress.pool
        if not (voters := ranked([chain for chain in pool if chain.answer])):
            return decide(rule, progress)
        _, fields = self._merge(voters)
        every = _patterns(self._ballots(fields), voters)
        if not (patterns := [own for own in every if not _is_scattered(own)]):
            return "hopeless"
        silent = [chain for chain in pool if not chain.answer]
        place = {chain.id: index for index, chain in enumerate(pool)}
        pools = [
            sorted([*_as_pool(pattern, voters), *silent], key=lambda chain: place[chain.id])
            for pattern in patterns
        ]
        decision = decide_all(rule, progress, pools)
        # Many fields that are each nearly sure can leave the whole in doubt.
        if decision == "settled" and _chance(patterns, voters) < self.confidence:
            return min(1, progress.left) or "all_sampled"
        return "hopeless" if decision == "settled" and patterns != every else decision

    def result(self, state: RunState) -> Result:
        if not (votes := state.rounds[-1].votes):
            return Result(None, None, votes)
        pool, notes = state.one_for_each_sample(), []
        voters = self._closest_first(ranked([chain for chain in pool if chain.answer]))
        value, fields = self._merge(voters)
        if not self.merges or (answer := self.declared.of(value)) is None:
            if self.merges:
                notes.append(
                    "The fields' winners are not valid together, so the result is the valid "
                    "sample that is closest to them."
                )
            first = voters[0] if self.merges else state.chains[votes[0].chains[0]]
            voters = [first, *(chain for chain in voters if chain is not first)]
            (_, fields), answer = self._merge(voters, keep_first=True), first.answer
        assert answer
        same = next((vote for vote in votes if vote.key == answer.key), None)
        ids = dict.fromkeys((voters[0].id, *(same.chains if same else ())))
        winner = Vote(answer.text, answer.key, tuple(ids), same.weight if same else 0.0)

        voted = [_field_vote(own, voters) for own in fields if own.path]
        patterns = _patterns(self._ballots(fields), voters)
        confidence = _chance(patterns, voters) if patterns else None
        notes += [*self._notes(voted, confidence, len(voters)), *self._order_notes(fields, voters)]
        return Result(answer.text, confidence, led_by(winner, votes), tuple(voted), tuple(notes))

    def _merge(self, voters: Sequence[Chain], keep_first: bool = False) -> tuple[Any, list[Field]]:
        texts = tuple(chain.answer.text for chain in voters if chain.answer)
        shares = tuple(weights(voters).values())
        if (asked := (texts, shares, keep_first)) not in self._merged:
            self._values.update(
                {t: self.declared.loaded(t) for t in {*texts} - self._values.keys()}
            )
            values = [self._values[text] for text in texts]
            merger = FieldMerger(values, shares, self.vote_on, keep_first, self._item_keys)
            self._merged.clear()
            self._merged[asked] = merger.merge()
        return self._merged[asked]

    def _closest_first(self, voters: Sequence[Chain]) -> list[Chain]:
        ballots = self._ballots(self._merge(voters)[1])
        won = [sum(b.keys.get(i) == b.winner for b in ballots) for i in range(len(voters))]
        return [voters[i] for i in sorted(range(len(voters)), key=lambda i: -won[i])]

    def _ballots(self, fields: Sequence[Field]) -> list[Ballot]:
        return [ballot for own in fields if self._matters(own.path) for ballot in own.ballots]

    def _matters(self, path: str) -> bool:
        """A list is one field, so it matters as a whole if anything in it does."""
        holds_one = not path or any(is_under(wanted, [path]) for wanted in self.vote_on)
        return not self.vote_on or holds_one or is_under(path, self.vote_on)

    def _notes(
        self, fields: Sequence[FieldVote], confidence: float | None, voters: int
    ) -> Iterable[str]:
        if free := [own.path for own in fields if not own.voted]:
            yield f"The reasoning is the closest sample's, and was not voted on: {_listed(free)}."
        if confidence is None:
            yield "No field was voted on, so there is no confidence; name one in `vote_on`."
        doubted = [
            own.path
            for own in fields
            if own.voted and self._matters(own.path) and (own.confidence or 0) < self.confidence
        ]
        if doubted and voters > 1:  # One sample leaves every field in doubt.
            yield f"In doubt: {_listed(doubted)}. `vote_on` names the fields that must settle."

    def _order_notes(self, fields: Sequence[Field], voters: Sequence[Chain]) -> Iterable[str]:
        def is_sure(ballots: Iterable[Ballot]) -> bool:
            return _chance(_patterns(ballots, voters), voters) >= self.confidence

        if disputed := [
            own.path or "the list"
            for own in fields
            if not is_sure(own.ballots) and is_sure(b for b in own.ballots if not b.on_order)
        ]:
            yield (
                f"Only the order is in doubt: {_listed(disputed)}. If it does not matter, declare "
                'a `set`, or `"uniqueItems": true`.'
            )


def _field_vote(own: Field, voters: Sequence[Chain]) -> FieldVote:
    chance = _chance(_patterns(own.ballots, voters), voters) if own.ballots else None
    value, runner_up = json.loads(dumps([own.value, own.runner_up]))
    return FieldVote(own.path, value, chance, runner_up, bool(own.ballots))


def _patterns(ballots: Iterable[Ballot], voters: Sequence[Chain]) -> list[Pattern]:
    patterns: dict[Pattern, None] = {}
    for ballot in ballots:
        names = {ballot.winner: _WINNER}
        keys = map(ballot.keys.get, range(len(voters)))
        pattern = tuple(key and names.setdefault(key, str(len(names))) for key in keys)
        patterns[pattern] = None
    return list(patterns)


def _is_scattered(pattern: Pattern) -> bool:
    return len(set(pattern) - {None}) == len(pattern) - pattern.count(None) >= MOST_SCATTERED


def _as_pool(pattern: Pattern, voters: Sequence[Chain]) -> list[Chain]:
    """Only what a vote needs of each chain, as a long list has many ballots."""
    return [
        Chain(
            c.id,
            (),
            Answer(key, key) if key else None,
            c.tokens,
            score=c.score,
            source=c.source,
            weight=c.weight,
        )
        for c, key in zip(voters, pattern, strict=True)
    ]


def _chance(patterns: Sequence[Pattern], voters: Sequence[Chain]) -> float:
    """That an endless vote would give every one of these winners.

    Each ballot allows for a rival that no sample has shown. A unanimous one has no other doubt,
    and a split one on the same samples already carries that.
    """
    split = [pattern for pattern in patterns if set(pattern) != {_WINNER}] or patterns
    return math.prod(chance_of_winning(_WINNER, support(_as_pool(p, voters))) for p in split)


def _listed(paths: Sequence[str]) -> str:
    more = len(paths) - MOST_NAMED_FIELDS
    return ", ".join(path[:60] for path in paths[:MOST_NAMED_FIELDS]) + f" and {more} more" * (
        more > 0
    )
