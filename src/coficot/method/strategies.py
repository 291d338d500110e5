"""The strategies. When one returns, the vote over its pool is the answer."""

from collections.abc import Awaitable, Callable

from coficot.method.refiners import Refiner, Repair, Rewrite
from coficot.method.run import Run
from coficot.method.stopping import Decision, ExpectedGain, Progress, StoppingRule, UnanimousWindow
from coficot.method.triage import DifficultyClassifier
from coficot.method.voting import Merge, keep_newer, keep_top_k
from coficot.records import StopReason

Strategy = Callable[[Run], Awaitable[StopReason | None]]
"""It may return why it stopped."""


async def vote(run: Run) -> None:
    """Self-consistency: all k chains, with scores if the strategy has a scorer."""
    await run.sample(run.remaining)
    await run.score()


async def adaptive(
    run: Run, rule: StoppingRule = ExpectedGain(), score_agreement: bool = False
) -> StopReason:
    """Sample in waves until `rule` stops."""
    while isinstance(decision := run.decide(rule), int):
        await run.sample(decision)
        await _score_if_in_doubt(run, rule, score_agreement)
    if decision == "budget":
        run.note("Stopped by budget_seconds: another wave would not have finished in time.")
    return decision


async def race(
    run: Run, rule: StoppingRule = ExpectedGain(), score_agreement: bool = False, spare: int = 2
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


async def _score_if_in_doubt(run: Run, rule: StoppingRule, score_agreement: bool) -> None:
    """Scores may cost calls, so they wait until counting has failed to settle the question."""
    if run.can_score and (score_agreement or run.decide(rule) != "settled"):
        await run.score()


async def esc(
    run: Run, window: int = UnanimousWindow.size, score_agreement: bool = False
) -> StopReason:
    """Early-Stopping Self-Consistency: a window whose chains all agree gives the answer alone."""
    stop = await adaptive(run, UnanimousWindow(window), score_agreement)
    if stop == "settled":
        run.pool = run.pool[-window:]
    return stop


async def paper(
    run: Run,
    classifier: DifficultyClassifier = DifficultyClassifier(),
    refine: Refiner | None = Repair(),
    merge: Merge = keep_top_k,
    medium_rounds: int = 2,
    hard_rounds: int = 3,
) -> StopReason | None:
    """Algorithm 1."""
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
    triage = classifier.classify(run.pool, steps)
    run.end_round(triage)
    if triage.label == "easy":
        return "easy"

    # Stage 2: repair the flawed chains (Eq. 10), keep the best (Eq. 11-12), and assess again.
    for _ in range(medium_rounds if triage.label == "medium" else hard_rounds):
        if (children := await refine(run)) is None:
            return "nothing_flagged"  # The paper would go on, with rounds that change nothing.
        run.pool = merge(run.pool, await run.score(children))
        triage = classifier.classify(run.pool, steps)
        run.end_round(triage)
        if classifier.has_converged(triage):
            return "converged"
    return "rounds_spent"


async def always_refine(
    run: Run, refine: Refiner = Rewrite(), merge: Merge = keep_newer, rounds: int = 3
) -> StopReason | None:
    """Refinement with no triage: Self-Refine by default, and Table 5's ablation with `Repair`."""
    if not run.pool:
        await run.sample(run.remaining)
    await run.score()
    run.end_round()
    if not refine.applies(run):
        return None
    for _ in range(rounds):
        if (children := await refine(run)) is None:
            return "nothing_flagged"
        run.pool = merge(run.pool, await run.score(children))
        run.end_round()
    return "rounds_spent"


async def refine_unsettled(run: Run, sample: Strategy, refine: Strategy) -> StopReason | None:
    """Stop early with `sample`, and hand a question that did not settle to `refine`."""
    stop = await sample(run)
    return stop if stop in ("settled", "budget") else await refine(run) or stop
