"""Answers in words. The key ignores case, spacing, a leading article and outer punctuation."""

import re

from coficot.answers.answer_statements import SENTENCE_END
from coficot.answers.markup import bold, plain

MAX_WORDS = 12
"""A longer reply that states no answer has none: free prose does not cluster."""

_EDGES = " .,;:!?\"'*_"
_ARTICLE = re.compile(r"^(?:the|an|a) (?=\w)")
_REASON = re.compile(
    r",? (?:because|since)\b|, (?:as|which|who|with|so|but|and it)\b"
    r"| [-—] |—|; | \((?=[^()]*\)\W*$)"
)
_VERDICT = re.compile(r"(?:yes|no|true|false)(?=[,.:;!]|$)", re.IGNORECASE)
_APOLOGY = re.compile(
    r"I(?:'m| am| can| do|'d need)|Sorry|Unfortunately|As an AI|Let(?:'s| me| us)"
)
_LABEL = re.compile(r"^[A-Za-z][A-Za-z ]{2,24}: (?=\S)")


def key(answer: str) -> str | None:
    answer = plain(answer).casefold().strip(_EDGES)
    if answer[:1] + answer[-1:] in ("()", "[]", "{}") and not re.search(r"[(\[{]", answer[1:]):
        answer = answer[1:-1].strip(_EDGES)
    return _ARTICLE.sub("", answer) or None


def in_statement(statement: str) -> str:
    """Without the reason that follows it."""
    if stressed := bold(statement):
        return stressed[0]
    statement = plain(statement)
    if verdict := _VERDICT.match(statement):
        return verdict[0]
    return _REASON.split(statement, maxsplit=1)[0].strip(_EDGES)


def is_short(answer: str, limit: int = MAX_WORDS) -> bool:
    return 0 < len(answer.split()) <= limit and not _APOLOGY.match(answer)


def leading_verdict(reply: str) -> str | None:
    """The "No" of "No, because 91 is 7 × 13"."""
    verdict = _VERDICT.match(plain(reply.lstrip()[:20].partition("\n")[0]))
    return verdict[0] if verdict else None


def bare(reply: str, question: str) -> str | None:
    """A reply that is only its answer, or gives it a line of its own, first or last."""
    lines = [line for line in reply.splitlines() if line.strip(" `")]
    if not lines:
        return None
    if verdict := leading_verdict(reply):
        return verdict
    if len(lines) == 1:
        candidates, limit = lines, MAX_WORDS
    else:
        opening = [] if lines[0].rstrip(" *").endswith((":", "!")) else lines[:1]
        candidates, limit = [lines[-1], *opening], 3
    for line in candidates:
        if line.lstrip(" *").startswith(("#", "Step ")):
            continue
        answer = in_statement(line if bold(line) else _LABEL.sub("", plain(line)))
        if is_short(answer, limit) and not SENTENCE_END.search(answer):
            return _predicate(answer, question)
    return None


def _predicate(answer: str, question: str) -> str:
    """The "Paris" of "The capital of France is Paris", whose subject only repeats the question."""
    subject, *rest = re.split(" (?:is|are|was|were) ", answer, maxsplit=1)
    asked = {"the", "it", *re.findall(r"\w+", question.casefold())}
    return rest[0] if rest and set(re.findall(r"\w+", subject.casefold())) <= asked else answer
