"""An object from a text, field by field and coarse to fine. A value counts only with its evidence.

A field that is verified and settled is kept, as Eq. 10 keeps the verified steps. The model is asked
again only for the others: with feedback if a value has no support, and with more of a long document
if one is missing or disputed.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

from coficot.answers.declared import Schema
from coficot.answers.declared.field_votes import is_reasoning, is_under, whole_key
from coficot.answers.declared.json_values import Shape, dumps
from coficot.errors import ContextFull
from coficot.method.confidence import chance_of_winning
from coficot.method.extraction.passages import OPENING, PASSAGE, Document, size
from coficot.method.extraction.schema_parts import (
    Path,
    QuotingSchema,
    field_names,
    part_of,
    value_at,
)
from coficot.method.extraction.source_text import SourceText, Span
from coficot.method.extraction.support import Support
from coficot.records import Evidence, FieldVote, Trace

FOR_EACH_FIELD = 2 * PASSAGE
"""Characters in the first excerpt. Each later one is twice as long, up to `LONGEST_EXCERPT`."""
LONGEST_EXCERPT = 12_000
MOST_REPAIRS = 2
MOST_DATES = 5

PARTIAL = "Parts of the text are left out, at [...]."
"""Told here to write null for what is missing, a small model writes it for what is there too."""
FEEDBACK = (
    "An earlier reply had {values}, and the text does not say so. Read the text again, and give "
    "what it does say, in its own words where you can."
)


@dataclass(frozen=True)
class Asking:
    question: str
    schema: QuotingSchema
    is_whole: bool
    """It is the user's own question and schema, so that their checks apply."""
    has_more_to_read: bool = False
    attempt: int = 0


@dataclass(frozen=True)
class Finding:
    """What is known of one field. A list is one field."""

    value: Any
    confidence: float | None
    runner_up: Any = None
    evidence: tuple[Span, ...] = ()
    unsupported: tuple[Any, ...] = ()
    """What the model wrote for it, or in it, and the text does not say."""
    voted: bool = True
    is_disputed: bool = False
    is_one_of_many: bool = False
    """It is a list, or in an object whose keys are open, so any part of the text may add to it."""
    item_starts: tuple[int, ...] = ()
    """Where the text has each item of a list."""
    is_joined: bool = False
    """It is a list that no one excerpt's replies had whole."""

    @property
    def is_absent(self) -> bool:
        return not (self.evidence or self.unsupported)

    @property
    def needs_whole_text(self) -> bool:
        return self.voted and (self.is_absent or self.is_one_of_many)


Findings = dict[Path, Finding]


@dataclass
class Extraction:
    schema: Schema
    document: Document
    ask: Callable[[Asking], Awaitable[Trace | None]]
    """It gives `None` once a budget is spent."""
    in_passages: bool
    least_confidence: float
    vote_on: Sequence[str] = ()
    most_read: float = 1.0
    gives_feedback: bool = True
    findings: Findings = field(default_factory=dict)
    partly_read: set[str] = field(default_factory=set)
    """The top-level fields that were not looked for in the whole document."""

    async def run(self) -> None:
        names, document = field_names(self.schema), self.document
        if not self.in_passages:
            await self._read(names, document.passages, is_whole=True)
            return
        longest = LONGEST_EXCERPT
        length = OPENING * PASSAGE + FOR_EACH_FIELD * len(names)
        while names and (chosen := self._next_passages(names, min(length, longest))):
            try:
                was_read = await self._read(names, [*chosen, *self._disputed_passages(names)])
            except ContextFull:
                if (longest := min(size(chosen), longest) // 2) < PASSAGE:
                    raise
                continue
            if not was_read:
                break
            document.unread -= {*chosen}
            still_open = [name for name in names if self._is_open(name)]
            self.partly_read |= {*names} - {*still_open} if document.unread else set()
            names, length = still_open, 2 * length
        self.partly_read |= {*names} if document.unread else set()

    def result(self, with_unsupported: bool = False) -> Any:
        """The object. An unsupported value is null in it, unless the schema would not have that."""
        root: dict[str, Any] = {}
        for path, own in self._final().items():
            value = own.value if with_unsupported else _supported(own)
            parent = root
            for name in path[:-1]:
                parent = parent.setdefault(name, {})
            parent[path[-1]] = value
        return root.get("")

    def fields(self, with_unsupported: bool = False) -> list[FieldVote]:
        fields = []
        for path, own in self._final().items():
            shown = [own.value if with_unsupported else _supported(own), own.runner_up]
            value, runner_up = json.loads(dumps(shown))
            evidence = tuple(Evidence(self.document.question[a:b], a, b) for a, b in own.evidence)
            sure = None if own.unsupported or self._is_unread(path, own) else own.confidence
            fields.append(FieldVote(_dotted(path), value, sure, runner_up, own.voted, evidence))
        return fields

    def confidence(self) -> float | None:
        """The surest fields' only doubt is an unseen rival, which the others already carry."""
        own = {f.confidence for f in self.fields() if f.voted and self._matters(f.path)}
        known = sorted(filter(None, own))
        return math.prod(known[:-1] or known) if known and len(known) == len(own) else None

    def notes(self) -> Iterator[str]:
        final = self._final()
        if unsupported := {path: own for path, own in final.items() if own.unsupported}:
            yield f"No words of the text support {_values(unsupported)}."
        if joined := [path for path, own in final.items() if own.is_joined]:
            yield (
                f"The items of {_names(joined)} come from separate excerpts, so check "
                "that each belongs and that none is there under two names."
            )
        if unread := [path for path, own in final.items() if self._is_unread(path, own)]:
            yield (
                f"Only {self.document.share_read:.0%} of the text was read, and the rest may have "
                f"more for {_names(unread)}. `most_read` limits how much is read."
            )

    async def _read(
        self, names: Sequence[str], passages: Sequence[Span], is_whole: bool = False
    ) -> bool:
        question, source = self.document.excerpt(passages)
        is_partial = len({*passages}) < len(self.document.passages)
        question += f"\n\n{PARTIAL}" * is_partial
        schema = part_of(self.schema, None if is_whole else names)
        asking = Asking(question, schema, is_whole, bool(self.document.unread - {*passages}))
        found = await self._answer(asking, names, source)
        if found is None and asking.has_more_to_read:  # Its few samples left none for a repair.
            found = await self._answer(replace(asking, has_more_to_read=False), names, source)
        if found is None:
            return False
        for attempt in range(1, 1 + (1 if is_partial else MOST_REPAIRS)):
            if not (faulty := {path: own for path, own in found.items() if own.unsupported}):
                break
            names = [name for name in names if any(_is_in(path, name) for path in faulty)]
            feedback = _feedback(faulty, source) * self.gives_feedback
            again = Asking(question + feedback, part_of(self.schema, names), False, True, attempt)
            repairs = await self._answer(again, names, source) or {}
            found |= {
                p: repairs[p] for p in faulty if p in repairs and _mends(repairs[p], found[p])
            }
            if self.gives_feedback and all(
                p not in repairs or repairs[p].unsupported in (own.unsupported, ())
                for p, own in faulty.items()
            ):
                break  # The same feedback would get the same reply.
        for path, own in found.items():
            self.findings[path] = self._combined(self.findings.get(path), own)
        return True

    async def _answer(
        self, asking: Asking, names: Sequence[str], source: SourceText
    ) -> Findings | None:
        if not ((trace := await self.ask(asking)) and trace.answer):
            return None
        votes, found = {own.path: own for own in trace.fields}, {}
        replies = [chain for chain in trace.chains if chain.answer]
        # A doubt that no one field explains, as when few replies were valid, is every field's.
        are_sure = all((own.confidence or 1) >= self.least_confidence for own in trace.fields)
        most = trace.confidence if are_sure else 1.0
        value = self.schema.loaded(trace.answer)
        if names != [""] and not asking.is_whole:
            value = {name: value.get(name) for name in names}
        for path, own, shape, parent in _fields(("",), value, self.schema.shape, self.in_passages):
            # A check that passes an object leaves its fields without votes.
            unvoted = FieldVote(
                "", own, trace.confidence, voted=not is_reasoning(path[-1], {path[-1]: own})
            )
            vote = votes.get(dotted := _dotted(path), unvoted)
            quotes = [q for chain in replies if (q := asking.schema.quote(chain, path, own))]
            support = Support(source, f"{dotted} {shape.description}", quotes)
            spans, missing = support.of(own, shape) if vote.voted else ([], [])
            if missing and not isinstance(own, list):
                given = [value_at(path, chain) for chain in replies]
                if other := _among_supported(given, Support(source, support.topic, ()), shape):
                    own, vote = other.value, other
                    spans, missing = support.of(own, shape)
            voted = vote.voted and (self._matters(dotted) or not missing)
            sure = _least(vote.confidence, most) if voted else None
            items = own if isinstance(own, list) and self.in_passages else ()
            found[path] = Finding(
                own,
                sure,
                vote.runner_up,
                evidence=tuple(spans),
                unsupported=tuple(missing) if voted else (),
                voted=voted,
                # One sample is never sure, and has nothing to dispute.
                is_disputed=len(replies) > 1 and (sure or 1) < self.least_confidence,
                is_one_of_many=isinstance(own, list) or not parent.fields,
                item_starts=tuple(support.start_of(item, shape.inner) for item in items),
            )
        return found

    def _combined(self, old: Finding | None, new: Finding) -> Finding:
        """What two excerpts say of one field."""
        if old is None:
            return new
        least = _least(old.confidence, new.confidence)
        if isinstance(old.value, list) and isinstance(new.value, list):
            return _joined(old, new, least)
        if new.is_absent or not new.voted:
            is_unaffected = old.evidence and not isinstance(old.value, list)
            return old if is_unaffected or not old.voted else replace(old, confidence=least)
        if new.unsupported and old.evidence and not isinstance(new.value, list):
            return old
        if old.unsupported or old.is_absent or old.is_disputed:
            return new
        if whole_key(old.value) == whole_key(new.value):
            return old
        return replace(old, confidence=least and least / 2, runner_up=new.value)

    def _next_passages(self, names: Sequence[str], length: int) -> list[Span]:
        document = self.document
        left = (self.most_read - document.share_read) * size(document.parts)
        if self.findings and self.most_read < 1 and left < 2 * PASSAGE:
            return []
        length = min(
            length, max(int(left) + 1, (OPENING + len(names)) * PASSAGE * (not self.findings))
        )
        ranked = document.ranked([own for name in names for own in queries(name, self.schema)])
        ends = accumulate(end - start for start, end in ranked)
        return [own for own, end in zip(ranked, ends, strict=True) if end <= max(length, PASSAGE)]

    def _disputed_passages(self, names: Sequence[str]) -> list[Span]:
        """They are shown again, so that the new ones are weighed against them."""
        places = [
            own.evidence[0][0]
            for path, own in self.findings.items()
            if own.evidence and own.is_disputed and not isinstance(own.value, list)
            if any(_is_in(path, name) for name in names)
        ]
        return [p for p in self.document.passages if any(p[0] <= at < p[1] for at in places)]

    def _is_open(self, name: str) -> bool:
        return any(
            own.needs_whole_text or own.unsupported or own.is_disputed
            for path, own in self._final().items()
            if _is_in(path, name) and self._matters(_dotted(path))
        )

    def _is_unread(self, path: Path, own: Finding) -> bool:
        return own.needs_whole_text and any(_is_in(path, name) for name in self.partly_read)

    def _matters(self, path: str) -> bool:
        holds_one = not path or any(is_under(wanted, [path]) for wanted in self.vote_on)
        return not self.vote_on or holds_one or is_under(path, self.vote_on)

    def _final(self) -> Findings:
        """Without an object that one excerpt lacked and another had."""
        parents = {path[:length] for path in self.findings for length in range(len(path))}
        return {path: own for path, own in self.findings.items() if path not in parents}


def _fields(
    path: Path, value: Any, shape: Shape, with_absent: bool, parent: Shape | None = None
) -> Iterator[tuple[Path, Any, Shape, Shape]]:
    """Each with its own shape and its parent's. The root's name is empty."""
    if not (isinstance(value, dict) and value):
        yield path, value, shape, parent or shape
        return
    absent = dict.fromkeys(shape.fields if with_absent and parent else ())
    for name, own in (absent | value).items():
        yield from _fields(
            (*path, name), own, shape.fields.get(name, shape.inner), with_absent, shape
        )


def queries(name: str, schema: Schema) -> list[str]:
    """What to look for: a field's name and description, and those of each field inside it."""

    def under(words: str, shape: Shape, depth: int) -> Iterator[str]:
        yield f"{words} {shape.description}"
        for own, inner in (shape.fields | shape.inner.fields).items() if depth else ():
            yield from under(f"{words} {own}", inner, depth - 1)

    return list(under(name, schema.shape.fields.get(name, schema.shape), 2))


def _joined(old: Finding, new: Finding, confidence: float | None) -> Finding:
    """Two excerpts' lists, in the text's order. A name in both is one item. An object or a number
    that the text has twice may be one or two, which is a doubt.

    A list that only the joining makes has no confidence: shown one excerpt, a model takes
    "the Recipient" for a new party, and all its samples agree.
    """
    items = [*zip(old.item_starts, old.value, strict=True)]
    known = {whole_key(item).casefold(): start for start, item in items}
    for start, item in zip(new.item_starts, new.value, strict=True):
        if (earlier := known.get(whole_key(item).casefold())) is None:
            items.append((start, item))
        elif earlier != start and not isinstance(item, str):
            confidence = _least(confidence, 0.5)
    items.sort(key=lambda pair: pair[0])
    is_joined = old.is_joined or len(items) > max(len(old.value), len(new.value))
    is_supported = [item for own in (old, new) for item in _supported(own)]
    return replace(
        old,
        value=[item for _, item in items],
        confidence=None if is_joined else confidence,
        is_joined=is_joined,
        runner_up=None,
        evidence=tuple(sorted({*old.evidence, *new.evidence})),
        unsupported=tuple(v for v in old.unsupported + new.unsupported if v not in is_supported),
        item_starts=tuple(start for start, _ in items),
    )


def _among_supported(values: Sequence[Any], support: Support, shape: Shape) -> FieldVote | None:
    """The vote on a field without its unsupported values, if any sample's has evidence."""
    by_key = {whole_key(own): own for own in values if not isinstance(own, dict | list)}
    found = {key: support.of(own, shape) for key, own in by_key.items()}
    counts = Counter(key for key in map(whole_key, values) if key in found and not found[key][1])
    key = next((key for key, _ in counts.most_common() if found[key][0]), None)
    return FieldVote("", by_key[key], chance_of_winning(key, dict(counts))) if key else None


def _least(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else min(first, second)


def _mends(new: Finding, old: Finding) -> bool:
    """Giving a value up is no repair: it may have been right, in words that were not found."""
    is_shorter = isinstance(old.value, list) and len(new.value or ()) < len(old.value)
    return bool(new.evidence) and not (new.unsupported or is_shorter)


def _supported(own: Finding) -> Any:
    if isinstance(own.value, list):
        return [item for item in own.value if item not in own.unsupported]
    return None if own.unsupported else own.value


def _is_in(path: Path, name: str) -> bool:
    return not name or path[1:2] == (name,)


def _dotted(path: Path) -> str:
    return ".".join(path[1:])


def _names(paths: Sequence[Path]) -> str:
    return ", ".join(_dotted(path) or "the list" for path in paths)[:500]


def _feedback(faulty: Findings, source: SourceText) -> str:
    """A date is mostly wrong by a slip in rewriting it, so the text's own are spelt out."""
    feedback = f"\n\n{FEEDBACK.format(values=_values(faulty))}"
    unsupported = (str(value) for own in faulty.values() for value in own.unsupported)
    if source.dates and any(re.fullmatch(r"\d{4}-\d\d-\d\d", own) for own in unsupported):
        firsts = sorted((min(spans), date) for date, spans in source.dates.items())[:MOST_DATES]
        dates = (f"{date} ({source.text[start:end]})" for (start, end), date in firsts)
        feedback += f" Among its dates are {', '.join(dates)}."
    return feedback


def _values(findings: Findings) -> str:
    said = [
        f"{dumps(value)[:200]}{f' for {_dotted(path)}' * bool(path[1:])}"
        for path, own in findings.items()
        for value in own.unsupported
    ]
    return ", ".join(said[:10])
