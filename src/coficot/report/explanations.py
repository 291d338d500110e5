"""The sentences that explain a result, or a wait, alike in the terminal and on a page."""

import math
import re
from collections.abc import Iterator

from coficot.plurals import counted
from coficot.records import Chain, Retrying, Trace
from coficot.report.display_names import STOP_REASONS

LONGEST_QUOTE = 40

_FILTERED = re.compile(r"content filter|moderation refused")
"""A trace keeps why a call failed only in its notes."""


def stop_reason(trace: Trace) -> str:
    """`hopeless` covers a close race, a lead among scattered answers, and no answer."""
    if trace.stop == "hopeless":
        first = trace.rounds[0]
        if not first.votes:
            return "no chain gave an answer, and more were unlikely to"
        top = len(first.votes[0].chains)
        runner_up = max((len(vote.chains) for vote in first.votes[1:]), default=0)
        if top > 2 * max(runner_up, 1) and not trace.fields:
            return (
                f"the answers were scattered, with {top} of {len(first.pool)} chains for the "
                f"leader and {runner_up} for the next, and more would hardly have changed that"
            )
    if trace.stop == "settled" and trace.unsettled and not trace.escalated:
        return STOP_REASONS["hopeless"]
    return STOP_REASONS[trace.stop]


def caveats(trace: Trace) -> Iterator[tuple[str, str]]:
    """What keeps the result from being a plain success, each as a label and a sentence."""
    if trace.escalated:
        yield _escalation(trace)
    if _is_tie(trace):
        one, other = (_quoted(vote.answer) for vote in trace.votes[:2])
        more, fewer = (len(vote.chains) for vote in trace.votes[:2])
        why = f"it has more chains, {more} against {fewer}" if more > fewer else "it came first"
        yield "Tie", f"{one} and {other} have equal weight; {one} was taken because {why}."
    elif trace.unsettled and trace.answer is not None and not trace.escalated:
        if trace.confidence is None:
            yield "Unsettled", "no confidence can be given for this answer."
        else:
            yield "Unsettled", "the confidence is too low for the answer to be trusted."
    if cut := sum(chain.truncated for chain in trace.chains):
        yield "Cut off", f"the token limit ended {cut} of {counted(len(trace.chains), 'chain')}."
    if trace.failed_chains:
        failed = f"{counted(trace.failed_chains, 'chain')} failed, and cast no vote"
        if any(map(_FILTERED.search, trace.notes)):
            yield "Filtered", f"the server withheld text; {failed}."
        else:
            yield "Incomplete", f"{failed}."


def answer_of(chain: Chain) -> str:
    if chain.answer:
        return chain.answer.text
    return "rejected" if chain.check and chain.check.status == "rejected" else "no answer"


def retry_text(retry: Retrying) -> str:
    requests = counted(retry.size, "request")
    when = f"in {retry.seconds:.1f} s"
    return f"Retry {retry.number} of {retry.most} for {requests}, {when}: {retry.reason}"


def _escalation(trace: Trace) -> tuple[str, str]:
    before = trace.rounds[-2].votes if len(trace.rounds) > 1 else ()
    if not (before and trace.votes):
        return "Escalated", "the answer is the stronger model's."
    if before[0].key == trace.votes[0].key:
        return "Escalated", "the stronger model was asked, and agreed with the vote."
    return (
        "Overruled",
        f"the answer is the stronger model's; the vote gave {_quoted(before[0].answer)}.",
    )


def _is_tie(trace: Trace) -> bool:
    """A mean rating, a merged object and an answer that passed a check need not lead the vote."""
    merged = trace.fields or trace.kind in ("rating", "labels")
    if len(trace.votes) < 2 or merged or trace.confidence_of == "passed_check":
        return False
    first, second, *_ = trace.votes
    return math.isclose(first.weight, second.weight)


def _quoted(answer: str) -> str:
    return f"“{answer[:LONGEST_QUOTE]}{'…' * (len(answer) > LONGEST_QUOTE)}”"
