"""The trace viewer, for any page: a script, a style sheet, and the JSON that the script draws.

Put `style()` and `script()` in the page, inline or as files; `policy()` allows them inline. Then:

    coficot.draw(element, payload)    // `payload(trace)`, sent as JSON; replaces the children

A third argument may give `index` (which of the payload's traces, 0 by default), `rightKeys` (the
answer keys to mark as right), `isRight` (the result's own grade), `question: false` (the page shows
the question itself), `chain` (the id of the chain to open, in place of the best), `round` (where,
if not in the last that has it) and `onChain` (told those two when a person opens one).

The script defines one global, `coficot`, makes no request and never treats text as markup. Pages
may also use `coficot.h(tag, attributes, ...children)` to build elements, and the colours and the
plain controls of `assets/base.css`. It follows the system's light or dark scheme, unless "light" or
"dark" is chosen in the page's `<select id="theme">`, which must come before the script.
"""

import base64
import hashlib
import json
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict
from importlib.resources import files
from typing import Any, get_args

from coficot.records import FREE, Chain, DeclaredKind, FieldVote, Round, Trace
from coficot.report.display_names import CONFIDENCE_OF, ROLES
from coficot.report.explanations import caveats, stop_reason
from coficot.report.html import formulas
from coficot.report.sanitize import sanitize

Json = dict[str, Any]

SCRIPTS = ("theme.js", "dom.js", "text.js", "chains.js", "trace.js")
CONTEXT = 50
"""Characters on each side of a field's evidence."""

_STEP_IN_ARABIC_OR_HEBREW = re.compile(r"^(?=[*# ]{0,6}Step \d+[:.* ]{1,6}[\u0590-\u08ff])", re.M)
"""A browser takes a line's direction from its first letter, so these lines get a mark."""


def script() -> str:
    return bundle(*SCRIPTS, exports="h, draw, rich, table, counted")


def style() -> str:
    return asset("base.css") + asset("trace.css")


def payload(*traces: Trace, paid: bool = False) -> Json:
    """Traces of one question. A chain, a text or a formula that they share is held once.

    With `paid`, the usage is what was paid. Without, it is what each strategy would use alone.
    """
    return Payload(paid, typesets=not any(map(is_declared, traces))).of(traces)


def is_declared(trace: Trace) -> bool:
    """Labels, objects and code are exact to the character, and so are the rows they come from."""
    return trace.kind in get_args(DeclaredKind)


def policy(scripts: Iterable[str], styles: Iterable[str]) -> str:
    """A Content-Security-Policy that allows these inline texts, and nothing else."""

    def hashes(texts: Iterable[str]) -> str:
        digests = (hashlib.sha256(text.encode()).digest() for text in texts)
        return " ".join(f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests)

    return (
        f"default-src 'none'; script-src {hashes(scripts)}; style-src {hashes(styles)}; "
        "base-uri 'none'; form-action 'none'"
    )


def asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def bundle(*names: str, exports: str = "") -> str:
    """Scripts in one private scope, since a page that is opened as a file cannot import modules."""
    body = "\n".join(map(asset, names))
    export = f"window.coficot = {{ {exports} }};\n" if exports else ""
    return f'(() => {{\n"use strict";\n{body}\n{export}}})();\n'


class Payload:
    """Traces refer to chains, chains to texts and texts to formulas, each by its index."""

    def __init__(self, paid: bool = False, typesets: bool = True) -> None:
        self._paid, self._typesets = paid, typesets
        self._formulas: dict[formulas.Formula, int] = {}
        self._texts: dict[tuple[str | int, ...], int] = {}
        self._seen: dict[str, int] = {}
        self._chains: dict[Chain, int] = {}

    def of(self, traces: Iterable[Trace]) -> Json:
        return {
            "traces": [self._trace(trace) for trace in traces],
            "chains": [self._chain(chain) for chain in self._chains],
            "texts": list(self._texts),
            "formulas": [(formula.source, formula.mathml) for formula in self._formulas],
        }

    def text(self, text: str) -> int:
        if text not in self._seen:
            shown = _STEP_IN_ARABIC_OR_HEBREW.sub("\N{RIGHT-TO-LEFT MARK}", sanitize(text.strip()))
            self._seen[text] = self._add(shown, formulas.split)
        return self._seen[text]

    def answer(self, text: str | None) -> int | None:
        return None if text is None else self._add(sanitize(text), formulas.split_answer)

    def _add(self, whole: str, split: Callable[[str], Iterable[str | formulas.Formula]]) -> int:
        known, pieces = self._formulas, split(whole) if self._typesets else [whole]
        text = tuple(p if isinstance(p, str) else known.setdefault(p, len(known)) for p in pieces)
        return self._texts.setdefault(text, len(self._texts))

    def _trace(self, trace: Trace) -> Json:
        bill, cost = (
            (trace.usage, trace.cost) if self._paid else (trace.charged, trace.charged_cost)
        )
        return {
            "question": self.text(trace.question),
            "strategy": trace.strategy,
            "answer": self.answer(trace.answer),
            "confidence": trace.confidence,  # Rounded, 0.9999 would claim certainty.
            "confidenceOf": CONFIDENCE_OF[trace.confidence_of],
            "unsettled": trace.unsettled,
            "caveats": [(label, sanitize(text)) for label, text in caveats(trace)],
            "fields": [_field(own, trace.question) for own in trace.fields],
            "escalated": trace.escalated,
            "label": trace.label,
            "stop": stop_reason(trace),
            "rounds": [self._round(finished) for finished in trace.rounds],
            "chains": [self._chains.setdefault(c, len(self._chains)) for c in trace.chains],
            "failedChains": trace.failed_chains,
            "notes": [sanitize(note) for note in trace.notes],
            "roles": [(ROLES[role], asdict(used)) for role, used in bill.roles.items()],
            "members": [
                {
                    "name": sanitize(member.name),
                    "weight": member.weight,
                    "leftOut": member.left_out,
                    "used": asdict(bill.members.get(member.name, FREE)),
                }
                for member in trace.members
            ],
            "tokens": bill.total_tokens,
            "calls": bill.calls,
            "paidTokens": trace.usage.total_tokens,
            "cost": cost,
            "seconds": _rounded(trace.charged_seconds or trace.seconds),
            "settings": sanitize(json.dumps(trace.settings, indent=2, default=str)),
        }

    def _round(self, finished: Round) -> Json:
        return {
            "number": finished.number,
            "pool": finished.pool,
            "triage": finished.triage and asdict(finished.triage),
            "votes": [
                {
                    "answer": self.answer(vote.answer),
                    "key": vote.key,
                    "chains": vote.chains,
                    "weight": _rounded(vote.weight),
                }
                for vote in finished.votes
            ],
        }

    def _chain(self, chain: Chain) -> Json:
        origin = chain.origin
        return {
            "id": chain.id,
            "steps": [
                (self.text(step.text), _rounded(step.score), sanitize(step.critique))
                for step in chain.steps
            ],
            "answer": self.answer(chain.answer.text if chain.answer else None),
            "key": chain.answer and chain.answer.key,
            "check": chain.check and chain.check.status,
            "checkFeedback": chain.check and sanitize(chain.check.feedback),
            "tokens": chain.tokens,
            "thinkingTokens": chain.thinking_tokens,
            "thinking": self.text(chain.thinking) if chain.thinking else None,
            "source": chain.source and sanitize(chain.source),
            "truncated": chain.truncated,
            "score": _rounded(chain.score),
            "origin": origin
            and {
                **asdict(origin),
                "feedback": self.text(origin.feedback) if origin.feedback else None,
            },
        }


def _field(field: FieldVote, question: str) -> Json:
    """Each piece of evidence comes with the words before and after it."""

    def excerpt(start: int, end: int) -> list[str]:
        first, last = max(start - CONTEXT, 0), end + CONTEXT
        before = "…" * (first > 0) + question[first:start]
        after = question[end:last] + "…" * (last < len(question))
        return [*map(sanitize, (before, question[start:end], after))]

    return {
        "path": sanitize(field.path),
        "value": sanitize(json.dumps(field.value, ensure_ascii=False, default=str)),
        "confidence": field.confidence,
        "evidence": [excerpt(found.start, found.end) for found in field.evidence],
    }


def _rounded(number: float | None) -> float | None:
    return round(number, 3) if number is not None and math.isfinite(number) else None
