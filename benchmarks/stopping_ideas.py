"""Stopping rules that were tried against `adaptive`'s own, and lost or tied."""

from dataclasses import replace
from statistics import fmean

from coficot.method.stopping import Decision, ExpectedGain, Progress, StoppingRule
from coficot.method.voting import clusters

DEFAULT_RULE = ExpectedGain()


def ideas(typical_tokens: float) -> dict[str, StoppingRule]:
    """`typical_tokens` is the model's mean chain, which a live run would have to learn."""

    def priced_by_length(progress: Progress) -> Decision:
        """Spend more samples on a question whose chains are cheap."""
        tokens = fmean([chain.tokens for chain in progress.pool] or [typical_tokens])
        return ExpectedGain(DEFAULT_RULE.effort * typical_tokens / max(tokens, 1))(progress)

    return {
        "lead of 3": lead_of_three,
        "two agree, in length too": twins_settle,
        "short chains weigh more": short_chains_lead,
        "give up at 16 with no repeat": give_up_early,
        "samples priced by length": priced_by_length,
    }


def lead_of_three(progress: Progress) -> Decision:
    top, runner_up, *_ = [*sorted(map(len, clusters(progress.pool).values()), reverse=True), 0, 0]
    return max(3 - top + runner_up, 0) or "settled"


def twins_settle(progress: Progress) -> Decision:
    """Two chains of like length with one answer suggest that the model knows only one way."""
    pool = progress.pool
    if not pool:
        return 2
    shorter, longer, *later = sorted(chain.tokens for chain in pool)
    agree = [len(members) for members in clusters(pool).values()] == [2]
    if not later and agree and shorter >= 0.9 * longer:
        return "settled"
    return DEFAULT_RULE(progress)


def short_chains_lead(progress: Progress) -> Decision:
    """A model that is lost tends to ramble, so a long chain is weaker evidence."""
    shortest = min((max(chain.tokens, 1) for chain in progress.pool), default=1)
    pool = [replace(c, score=(shortest / max(c.tokens, 1)) ** 0.25) for c in progress.pool]
    return DEFAULT_RULE(progress._replace(pool=pool))


def give_up_early(progress: Progress) -> Decision:
    repeats = any(len(members) > 1 for members in clusters(progress.pool).values())
    return "hopeless" if len(progress.pool) >= 16 and not repeats else DEFAULT_RULE(progress)


def giving_up_as_tokens_grow(effort: float, tokens: int = 60_000) -> StoppingRule:
    """Past so many tokens, a question's effort falls in proportion to what it has used."""

    def rule(progress: Progress) -> Decision:
        used = sum(chain.tokens for chain in progress.pool)
        return ExpectedGain(effort / max(used / tokens, 1))(progress)

    return rule
