"""What happens around every strategy: its ending, the final vote, and escalation."""

from contextlib import suppress
from typing import get_args

from coficot.method.run import Run, RunEnded
from coficot.method.sampling import ChainWriter
from coficot.method.state import RunState
from coficot.method.strategies import Strategy
from coficot.records import StopReason

_STOP_REASONS = get_args(StopReason)


async def execute(strategy: Strategy, run: Run, state: RunState) -> StopReason:
    """Run the strategy up to its final vote. A failed call is an error only if no chain came."""
    try:
        stop = await strategy(run)
    except* RunEnded as endings:  # A strategy's task group wraps them.
        stop = _first_stop(endings)
    if stop is not None and stop not in _STOP_REASONS:
        run.note("What the strategy returned is ignored: the vote over its pool is the answer.")
        stop = None
    stop = stop or ("returned" if run.remaining else "all_sampled")
    state.k = state.drawn  # A task that the strategy left behind must not go on sampling.
    state.idle_calls = 0
    await run.cancel()
    if stop == "returned" and not state.chains:
        run.note("The strategy returned before any chain had come; `await run.sample(n)` in it.")
    if state.error and not state.chains and stop != "budget":
        raise state.error
    final_vote(run, state)
    return "backend_failed" if state.scorer_failed and stop not in ("settled", "budget") else stop


def final_vote(run: Run, state: RunState) -> None:
    """End a last round, unless the strategy's own last round still describes the pool."""
    if state.passed and state.passed not in state.pool:
        state.pool.append(state.passed)
    last = state.rounds[-1] if state.rounds else None
    if last is None or (last.pool, last.votes) != (tuple(state.pool), run.votes):
        run.end_round()


def vote_at_deadline(run: Run, state: RunState) -> None:
    """A wave that was cut short holds its shortest chains, so it votes only if nothing else can."""
    if not state.rounds and not run.votes:
        run.pool = run.chains
    final_vote(run, state)


async def escalate(run: Run, state: RunState, stronger: ChainWriter, chains: int) -> None:
    """The stronger model's chains vote alone: against many weak ones, they would lose."""
    written = []
    with suppress(RunEnded):
        written = await run.write_fresh([None] * chains, run.next_round, "escalation", stronger)
    if any(chain.answer for chain in written):
        run.pool, state.escalated, state.probabilities = written, True, []
        run.end_round()
    else:
        run.note("The stronger model gave no answer, so the first model's stands.")


def _first_stop(ending: RunEnded | BaseExceptionGroup[RunEnded]) -> StopReason:
    return ending.stop if isinstance(ending, RunEnded) else _first_stop(ending.exceptions[0])
