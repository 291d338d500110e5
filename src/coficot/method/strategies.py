"""The strategies. When one returns, the vote over its pool is the answer.

A strategy's name is its function, and its parameters' defaults are its settings' defaults.
"""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import replace

from coficot.method.flagging import Flagging
from coficot.method.refiners import Refiner, Repair, RepairOrContinue, Resample, Rewrite
from coficot.method.run import Run
from coficot.method.stopping import (
    BetaPosterior,
    Decision,
    Doubling,
    ExpectedGain,
    Progress,
    StoppingRule,
    UnanimousWindow,
)
from coficot.method.triage import DifficultyClassifier
from coficot.method.voting import AGGREGATORS, Merge, Selection, keep_better, keep_newer, keep_top_k
from coficot.records import StopReason

Strategy = Callable[[Run], Awaitable[StopReason | None]]
"""It may return why it stopped."""


async def paper(
    run: Run,
    classifier: DifficultyClassifier = DifficultyClassifier(),
    refine: Refiner | None = Repair(),
    merge: Merge = keep_top_k,
    medium_rounds: int = 2,
    hard_rounds: int = 3,
    triage: bool = True,
) -> StopReason | None:
    """Algorithm 1."""
    if not triage:  # Table 5.
        return await always_refine(run, refine, merge, hard_rounds)

    # Stage 0: sample and score the pool, unless another strategy has handed one over.
    if not run.pool:
        await run.sample(run.remaining)
    await run.score()

    # With no way to refine (Table 5), the label routes nothing, so no call is spent on it.
    if refine is None or not refine.applies(run):
        run.end_round(classifier.classify(run.pool, predicted_steps=None))
        return None

    # Stage 1: assess the difficulty (Eq. 1-9). The vote decides an Easy question.
    steps = await classifier.predict_steps(run)
    difficulty = classifier.classify(run.pool, steps)
    run.end_round(difficulty)
    if difficulty.label == "easy":
        return "easy"

    # Stage 2: repair the flawed chains (Eq. 10), keep the best (Eq. 11-12), and assess again.
    for _ in range(medium_rounds if difficulty.label == "medium" else hard_rounds):
        if not await _refine_pool(run, refine, merge):
            return "nothing_flagged"  # The paper would go on, with rounds that change nothing.
        difficulty = classifier.classify(run.pool, steps)
        run.end_round(difficulty)
        if classifier.has_converged(difficulty):
            return "converged"
    return "rounds_spent"


async def resample(
    run: Run,
    classifier: DifficultyClassifier = DifficultyClassifier(),
    refine: Refiner | None = Resample(),
    merge: Merge = keep_top_k,
    medium_rounds: int = 2,
    hard_rounds: int = 3,
    triage: bool = True,
) -> StopReason | None:
    """The control that the paper lacks: a fresh chain wherever it would repair one."""
    return await paper(run, classifier, refine, merge, medium_rounds, hard_rounds, triage)


async def adaptive(
    run: Run,
    rule: StoppingRule = ExpectedGain(),
    score_agreement: bool | None = None,
    spare: int = 0,
    *,
    classifier: DifficultyClassifier = DifficultyClassifier(
        trust_consensus=True, exit_on_agreement=True
    ),
    refine: Refiner | None = RepairOrContinue(Flagging(limit=4), one_call=True),
    merge: Merge = keep_better,
    medium_rounds: int = 2,
    hard_rounds: int = 3,
    triage: bool = True,
    self_verify: bool = False,
    repair_by_default: bool = False,
) -> StopReason | None:
    """Sample until the vote settles. A question that does not goes on to `paper`'s stages.

    Where its defaults differ from the paper's:

    - `trust_consensus`: z is at most √((1 − f) / f) for a majority's share f, so Eq. 6 cannot be
      Easy once over 80% agree. The price is that a unanimous error passes.
    - `exit_on_agreement`: no repair changes Eq. 8's label, so as written a Hard one never exits.
    - `refine`: shown a step with only a score, the model tends to repeat it. Stray chains hardly
      change the vote, and one call halves a repair's cost.
    - `merge`: a child and its parent are not independent votes.
    - `self_verify`, `repair_by_default`: an easy question should cost only its samples.
    """
    with run.without_scorers(
        chains="orm" in run.default_scorers and not self_verify,
        steps="prm" in run.default_scorers and not repair_by_default,
    ):
        stop = await sample_until(run, rule, score_agreement, spare)
        if stop in ("settled", "budget"):
            return stop
        if isinstance(rule, ExpectedGain):
            classifier = replace(classifier, easy_confidence=rule.confidence)
        ending = await paper(run, classifier, refine, merge, medium_rounds, hard_rounds, triage)
        return ending or stop


# The baselines


async def cot(run: Run, selection: Selection = "count") -> None:
    """Chain of thought: the first sample."""
    run.limit_to(1)
    await vote(run, selection)


async def vote(run: Run, selection: Selection = "count") -> None:
    """Self-consistency: the most frequent answer of all k chains."""
    with _selecting(run, selection):
        await run.sample(run.remaining)
        await run.score()


async def scored_vote(run: Run, selection: Selection = "weighted") -> None:
    """The answer with the most outcome score."""
    await vote(run, selection)


async def best_of_k(run: Run, selection: Selection = "best") -> None:
    """The answer of the chain with the best outcome score."""
    await vote(run, selection)


async def self_refine(
    run: Run, hard_rounds: int = 3, selection: Selection = "count"
) -> StopReason | None:
    """One chain, which the model reviews and rewrites until it approves."""
    run.limit_to(1)
    return await self_refine_vote(run, hard_rounds, selection)


async def self_refine_vote(
    run: Run, hard_rounds: int = 3, selection: Selection = "count"
) -> StopReason | None:
    """`self_refine` for k chains, and then a vote."""
    with _selecting(run, selection):
        return await always_refine(run, Rewrite(), keep_newer, hard_rounds)


async def beta(
    run: Run,
    rule: StoppingRule = BetaPosterior(),
    score_agreement: bool | None = None,
    spare: int = 0,
    selection: Selection = "count",
) -> StopReason:
    """Adaptive-Consistency: stop when the top answer probably beats the runner-up."""
    with _selecting(run, selection):
        return await sample_until(run, rule, score_agreement, spare)


async def doubling(
    run: Run,
    rule: StoppingRule = Doubling(),
    score_agreement: bool | None = None,
    selection: Selection = "count",
) -> StopReason:
    """Double the samples until enough of them agree."""
    with _selecting(run, selection):
        return await sample_until(run, rule, score_agreement)


async def esc(
    run: Run,
    window: int = UnanimousWindow.size,
    score_agreement: bool | None = None,
    selection: Selection = "count",
) -> StopReason:
    """Early-Stopping Self-Consistency: a window whose chains all agree gives the answer alone."""
    with _selecting(run, selection):
        stop = await sample_until(run, UnanimousWindow(window), score_agreement)
    if stop == "settled":
        run.pool = run.pool[-window:]
    return stop


# Their stages


async def sample_until(
    run: Run,
    rule: StoppingRule = ExpectedGain(),
    score_agreement: bool | None = None,
    spare: int = 0,
) -> StopReason:
    """Sample until `rule` stops: in whole waves, or with `spare` chains as a race."""
    if spare:
        return await race(run, rule, score_agreement, spare)
    while isinstance(decision := run.decide(rule), int):
        await run.sample(decision)
        await _score_if_in_doubt(run, rule, score_agreement)
    if decision == "budget":
        run.note("Stopped by budget_seconds: another wave would not have finished in time.")
    return decision


async def race(
    run: Run,
    rule: StoppingRule = ExpectedGain(),
    score_agreement: bool | None = None,
    spare: int = 2,
) -> StopReason:
    """Keep `spare` more chains running than `rule` wants, and cancel them when it stops."""

    def wanted(progress: Progress) -> Decision:
        # Each chain is a call of its own, so starting more at once would save no prompt.
        return rule(progress._replace(prompt_cost=0.0))

    while True:
        if isinstance(decision := run.decide(wanted), int):
            run.start(max(decision + spare - run.running, 0))
            await run.next()
        elif run.running:
            await run.cancel()  # Chains that have just ended still vote, and may reopen it.
        else:
            return decision
        await _score_if_in_doubt(run, rule, score_agreement)


async def always_refine(
    run: Run, refine: Refiner | None = Rewrite(), merge: Merge = keep_newer, rounds: int = 3
) -> StopReason | None:
    """Refinement with no triage, and so with no early exit."""
    if not run.pool:
        await run.sample(run.remaining)
    await run.score()
    run.end_round()
    if refine is None or not refine.applies(run):
        return None
    for _ in range(rounds):
        if not await _refine_pool(run, refine, merge):
            return "nothing_flagged"
        run.end_round()
    return "rounds_spent"


async def _refine_pool(run: Run, refine: Refiner, merge: Merge) -> bool:
    """One round, if any chain needs it."""
    if (children := await refine(run)) is None:
        return False
    # With no scores, Eq. 12 would never let a child displace a sample.
    run.pool = (merge if run.can_score else keep_newer)(run.pool, await run.score(children))
    return True


async def _score_if_in_doubt(run: Run, rule: StoppingRule, score_agreement: bool | None) -> None:
    """Scores may cost calls, so they wait until counting has failed to settle the question."""
    always = run.scores_agreement if score_agreement is None else score_agreement
    if run.can_score and (always or run.decide(rule) != "settled"):
        await run.score()


def _selecting(run: Run, selection: Selection) -> AbstractContextManager[None]:
    """Set how the answer is chosen. A count needs no scores, so none is paid for."""
    run.aggregate = AGGREGATORS[selection]
    return run.without_scorers(chains=selection == "count")
