"""What a finished question's chains and settings should tell the user."""

from collections.abc import Iterator

from coficot.answers import AnswerReader
from coficot.answers.declared import DeclaredReader
from coficot.method.state import RunState
from coficot.solver.model_set import ScorerChoice
from coficot.solver.model_settings import BUILT_IN_SCORERS


def closing_notes(
    state: RunState, choice: ScorerChoice, reader: AnswerReader | DeclaredReader
) -> Iterator[str]:
    method, chains = choice.method, state.chains.values()
    if state.greedy and not (state.probabilities or state.passed):
        yield (
            "Sampling is greedy, so every chain would be the same: one was drawn, and it has "
            "no confidence. Raise the temperature for a vote."
        )
    repaired = method.refine == "repair" and any(c.origin and not c.check for c in chains)
    prm = choice.names.get("prm")
    if repaired and not method.repair_by_default and prm in BUILT_IN_SCORERS:
        yield (
            f"Repair with `{prm}` is not shown to beat a fresh chain; "
            "`coficot eval --preset control` measures it on your model."
        )
    if state.rounds[0].triage and len(state.rounds[0].pool) < 5:
        yield "The triage says little about fewer than 5 chains."
    if hidden := sum(chain.is_only_thought for chain in chains):
        yield (
            f"In {hidden} chains the whole reply came as thinking (`reasoning_content`), "
            "where no answer is read; check that the server's reasoning parser fits the model."
        )
    if cut := sum(chain.truncated and not chain.answer for chain in chains):
        yield f"The token limit cut off {cut} of the chains before their answer; raise max_tokens."
    unread = sum(not (chain.answer or chain.truncated or chain.check) for chain in chains)
    if isinstance(reader, DeclaredReader):
        if unread:
            yield f"{unread} of the replies had no valid value, and cast no vote."
    elif advice := reader.advice(many_unread=2 * (unread - hidden) >= max(len(chains), 1)):
        yield advice

    checks = [chain.check for chain in state.in_order() if chain.check]
    yield from [check.feedback for check in checks if check.status == "unchecked"][:3]
    if all_rejected(state):
        why = next(
            (c.feedback for c in reversed(checks) if c.feedback), "The check gave no reason."
        )
        yield f"Every answer was rejected, so there is none. {why}"


def all_rejected(state: RunState) -> bool:
    chains = state.chains.values()
    return any(c.check for c in chains) and not any(c.answer for c in chains)
