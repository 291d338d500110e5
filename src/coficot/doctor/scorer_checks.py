"""Whether a scorer can tell a right worked solution from a wrong one."""

from collections.abc import Iterator, Sequence

from coficot.doctor.findings import BackendFindings
from coficot.method.flagging import Flagging
from coficot.records import Chain, Step, Verdict
from coficot.solver import Solver
from coficot.solver.model_set import ScorerRole
from coficot.solver.solver import prepare

QUESTION = (
    "A bakery fills 6 trays with 8 rolls each, and sells 15 of the rolls. How many rolls are left?"
)
SOLUTIONS = {
    "right": (
        "Step 1: There are 6 trays with 8 rolls each, so we multiply.\n",
        "Step 2: The bakery has 6 * 8 = 48 rolls.\n",
        "Step 3: After selling 15, it has 48 - 15 = 33 rolls. The answer is 33.",
    ),
    "wrong": (
        "Step 1: There are 6 trays with 8 rolls each, so we multiply.\n",
        "Step 2: The bakery has 6 * 8 = 86 rolls.\n",
        "Step 3: After selling 15, it has 86 - 15 = 71 rolls. The answer is 71.",
    ),
}
WRONG_STEP = 1
# Votes add scores up, so a narrower lead hardly moves one.
LEAST_LEAD = 0.05

_READS_GENERATION = ("confidence", "probe")


async def examine_scorer(solver: Solver, role: ScorerRole, name: str) -> BackendFindings:
    question, finding = prepare(solver, QUESTION, {}), BackendFindings(role, name)
    task, models, given = question.task, question.models, question.settings.strategy.given
    with finding.recording() as ledger:
        scorer = await question.scorer(role, name, ledger)
        if name in _READS_GENERATION:
            finding.notes.append("It reads the model as it writes, so it takes no worked solution.")
            if not models.writer.backend.capabilities.logprobs:
                finding.warnings.append("It has nothing to read until you set logprobs = true.")
            return finding
        if role in models.scorers and (identity := await models.scorers[role].open()):
            finding.server = identity.server

        chains = [Chain(key, tuple(map(Step, steps))) for key, steps in SOLUTIONS.items()]
        if role == "orm":
            right, wrong = ([verdict] for verdict in await scorer.score_chains(task, chains))
            finding.warnings += _compare(right[0], wrong[0], "solution")
        else:
            right, wrong = await scorer.score_steps(task, chains)
            finding.warnings += _compare(right[WRONG_STEP], wrong[WRONG_STEP], "step")
            if not finding.warnings and given.get("flagging") != "weakest":
                threshold = given.get("step_threshold", Flagging.threshold)
                finding.warnings += _against_threshold(right, wrong, threshold)
        finding.scores = {"right": [v.score for v in right], "wrong": [v.score for v in wrong]}
    return finding


def _compare(right: Verdict, wrong: Verdict, what: str) -> Iterator[str]:
    if right.score is None or wrong.score is None:
        why = (right if right.score is None else wrong).critique
        yield f"It cannot tell a right {what} from a wrong one: {why or 'it gave no score.'}"
    elif right.score - wrong.score < LEAST_LEAD:
        yield (
            f"It cannot tell a right {what} from a wrong one ({right.score:.2f} against "
            f"{wrong.score:.2f}); check how it is served, or choose another scorer."
        )


def _against_threshold(
    right: Sequence[Verdict], wrong: Sequence[Verdict], threshold: float
) -> Iterator[str]:
    def flags(verdict: Verdict) -> bool:
        return verdict.score is not None and verdict.score < threshold

    if not flags(wrong[WRONG_STEP]):
        yield f"At step_threshold = {threshold:g} it would let the wrong step pass; raise that."
    elif any(map(flags, right)):
        yield f"At step_threshold = {threshold:g} it would flag a right step; lower that."
