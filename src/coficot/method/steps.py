"""Cutting a chain into steps, which the paper leaves open. The pieces always join into the text."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

from coficot.answers.reader import LONGEST_REPLY
from coficot.records import Completion, Step, Token

MOST_STEPS = 64
"""A chain caught in a loop must not cost a verdict a line, so the rest joins the last step."""

_LABEL = re.compile(r"^[ \t#*_>\"“-]{0,8}step[ \t]{0,2}(\d{1,3})\b", re.IGNORECASE | re.MULTILINE)
_HEADING = re.compile(_LABEL.pattern + r"[*_]{0,2}[:.)]?[*_]{0,2}", _LABEL.flags)
_INLINE_LABEL = re.compile(r"(?<=[.,;\"”] )[\"“]?Step \d{1,3}:")
_LIST_ITEM = re.compile(r"^[#* ]{0,6}\d{1,3}[.)][ *]", re.MULTILINE)
# Each ends where a step would start. A line that ends in a colon introduces what follows it.
_BREAKS = (
    re.compile(r"[^\s:][ \t\r]*\n[ \t\r]*\n\s*(?=\S)"),
    re.compile(r"[^\s:][ \t\r]*\n\s*(?=\S)"),
    re.compile(r"(?<![A-Z][a-z])(?<!\bMrs)[.!?] +(?=[A-Z])"),
)
# The look-behind comes second: at the start of its branch, it makes the search much slower.
_BLOCK_START = re.compile(r"\$\$|\\(?<!\\\\)\[|```|\\begin\{([a-zA-Z*]{1,20})\}")


def split(text: str) -> list[str]:
    """By numbered steps; failing that by paragraphs, lines or sentences. Never inside maths."""
    if not 0 < len(text) <= LONGEST_REPLY:
        return [text] if text else []
    edges = _block_edges(text)

    def outside_blocks(positions: list[int]) -> list[int]:
        return [at for at in positions if bisect_right(edges, at) % 2 == 0]

    labels = outside_blocks([match.start() for match in _LABEL.finditer(text)])
    if len(labels) < 2:  # Some chains run their numbered steps together on one line.
        inline = outside_blocks([match.start() for match in _INLINE_LABEL.finditer(text)])
        labels = sorted({*labels, *inline}) if len(labels) + len(inline) > 1 else labels
    numbered = labels or outside_blocks([match.start() for match in _LIST_ITEM.finditer(text)])
    if labels or len(numbered) > 1:
        cuts = numbered[1:]  # A preamble belongs to the first step.
    else:
        options = [outside_blocks([m.end() for m in gap.finditer(text)]) for gap in _BREAKS]
        # One cut may only part the working from its last line, so look for a finer one.
        cuts = next((cuts for cuts in options if len(cuts) > 1), sorted(set().union(*options)))
    return [text[start:end] for start, end in pairwise([0, *cuts[: MOST_STEPS - 1], len(text)])]


def _block_edges(text: str) -> list[int]:
    """Where the insides of display maths and code fences start and end, alternately."""
    edges: list[int] = []
    unclosed: set[str] = set()
    at = 0
    while opening := _BLOCK_START.search(text, at):
        closer = f"\\end{{{opening[1]}}}" if opening[1] else opening[0].replace("[", "]")
        end = -1 if closer in unclosed else text.find(closer, opening.end())
        if end < 0:
            unclosed.add(closer)
            at = opening.end()
        else:
            at = end + len(closer)
            edges += [opening.end(), at]
    return edges


def label_of(step: str) -> int | None:
    """The N of a step's "Step N"."""
    match = _LABEL.search(step)
    return int(match[1]) if match else None


def heading_of(step: str) -> str:
    """A step's "Step N:" as it was written, or nothing."""
    match = _HEADING.search(step)
    return match[0].lstrip() if match else ""


def starts_with_label(text: str) -> bool:
    return bool(_LABEL.match(text))


def start_of_label(text: str, number: int) -> int | None:
    """Where "Step `number`" starts. After a later step it would only be a model's loop."""
    match = next((match for match in _LABEL.finditer(text) if int(match[1]) >= number), None)
    return match.start() if match and int(match[1]) == number else None


def of(reply: Completion) -> tuple[Step, ...]:
    return to_steps(split(reply.text), reply.tokens)


def to_steps(pieces: Sequence[str], tokens: Sequence[Token], start: int = 0) -> tuple[Step, ...]:
    """Give each piece a summary of its tokens. The pieces begin at `start` in the tokens' text."""
    ends = [token.end for token in tokens]
    steps = []
    for piece in pieces:
        own = tokens[bisect_right(ends, start) : bisect_right(ends, start + len(piece))]
        logprob = fmean(token.logprob for token in own) if own else None
        probe = tuple(map(fmean, zip(*(token.probe for token in own), strict=True)))
        steps.append(Step(piece, len(own), logprob, probe))
        start += len(piece)
    return tuple(steps)


def mean_logprob(steps: Sequence[Step]) -> float | None:
    known = [(step.logprob, step.tokens) for step in steps if step.logprob is not None]
    return fmean(*zip(*known, strict=True)) if known else None
