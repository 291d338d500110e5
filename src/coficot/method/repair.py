"""Stateful correction (Eq. 10 and 15): freeze the prefix, replace one step, regenerate the tail.

Code splices the prefix. A model is never trusted to copy it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from coficot.method import steps
from coficot.method.flagging import Flaw
from coficot.method.prompts import PromptBuilder, assistant, user
from coficot.method.run import Run
from coficot.records import Chain, Completion, Prefill, Request, Step, estimate_tokens

STEP_TOKENS = 128


@dataclass(frozen=True, slots=True)
class Draft:
    """A child chain being written."""

    index: int
    flaw: Flaw
    steps: tuple[Step, ...]
    replies: tuple[Completion, ...] = ()

    @property
    def text(self) -> str:
        return "".join(step.text for step in self.steps)

    @property
    def to_replace(self) -> Step | None:
        """The rejected step, until something has been written in its place."""
        return None if self.replies else self.flaw.rejected

    @property
    def is_new(self) -> bool:
        """A bare prefix, or a copy of the parent, must not count as another vote."""
        return (
            len(self.steps) > self.flaw.kept and self.text.strip() != self.flaw.chain.text.strip()
        )

    def followed_by(self, new: Sequence[Step], reply: Completion) -> "Draft":
        return replace(self, steps=(*self.steps, *new), replies=(*self.replies, reply))


async def repair(
    run: Run,
    flaws: Sequence[Flaw],
    round_number: int,
    one_call: bool = False,
    step_tokens: int = STEP_TOKENS,
) -> list[Chain]:
    """A child for each flaw, unless its calls failed or it adds nothing."""
    drafts = [
        Draft(index, flaw, _unscored(flaw.chain.steps[: flaw.kept]))
        for index, flaw in enumerate(flaws)
    ]
    finished: list[Draft] = []
    if not one_call:
        corrected = await _replace_steps(run, drafts, round_number, step_tokens)
        drafts = [draft for draft in drafts if not draft.flaw.rejected]
        for draft in corrected:
            # A new step that states the answer needs no tail.
            answered = await run.read_answer(draft.steps[-1].text, finished=False)
            (finished if answered else drafts).append(draft)
    finished += await _write_tails(run, drafts, round_number)
    return [
        await run.add_chain(
            f"{round_number}.{draft.index}", draft.steps, draft.replies, draft.flaw.origin
        )
        for draft in sorted(finished, key=lambda draft: draft.index)
        if draft.is_new
    ]


def _unscored(prefix: Sequence[Step]) -> tuple[Step, ...]:
    return tuple(replace(step, score=None, critique="") for step in prefix)


async def _replace_steps(
    run: Run, drafts: Sequence[Draft], round_number: int, step_tokens: int
) -> list[Draft]:
    """Eq. 10: a new step from the question, the history, the rejected step and the feedback."""
    prompts, seed = run.prompts, run.prompts.seed("step", round_number)
    flagged = [draft for draft in drafts if draft.flaw.rejected]
    requests = [_correction(prompts, draft, seed, step_tokens) for draft in flagged]
    corrected = []
    for draft, reply in zip(flagged, await run.write(requests), strict=True):
        if reply and (new := _new_steps(draft, reply)):
            text = new[0].text
            if reply.truncated and len(new) == 1:
                # The limit may have cut 120 to 12, which must not pass for a result.
                text = re.sub(r"(?<=\s)\S+\Z", "", text)
            step = replace(new[0], text=text if text.endswith("\n") else f"{text.rstrip()}\n")
            corrected.append(draft.followed_by([step], reply))
    return corrected


async def _write_tails(run: Run, drafts: Sequence[Draft], round_number: int) -> list[Draft]:
    """Eq. 15: the rest of the chain. After Eq. 10's call, the rejected step is out of sight."""
    prompts, seed = run.prompts, run.prompts.seed("tail", round_number)
    requests = [
        _correction(prompts, draft, seed)
        if draft.to_replace
        else prompts.continuation("repair", draft.text, seed + draft.index)
        for draft in drafts
    ]
    replies = await run.write(requests)
    return [
        draft.followed_by(_new_steps(draft, reply), reply)
        for draft, reply in zip(drafts, replies, strict=True)
        if reply
    ]


def _correction(
    prompts: PromptBuilder, draft: Draft, seed: int, step_tokens: int | None = None
) -> Request:
    """Asks for the new step alone if it is given `step_tokens`, and else for the tail too."""
    rejected, templates = draft.flaw.chain.steps[draft.flaw.kept].text, prompts.templates
    label = steps.label_of(rejected)
    values = {"number": label or draft.flaw.kept + 1, "feedback": draft.flaw.feedback}
    shown = (*prompts.problem, assistant((draft.text + rejected).rstrip()))
    sampling = prompts.sampling
    if step_tokens:
        room = max(step_tokens, 2 * estimate_tokens(rejected))
        sampling = replace(
            sampling,
            max_tokens=min(room, sampling.max_tokens or room),
            stop=sampling.stop or ((f"\nStep {label + 1}",) if label else ()),
        )
    ask = templates.correct_step if step_tokens else templates.correct_onward
    again = (*shown, user(prompts.fill(templates.correct_solution, **values)))
    # Given no label to go on from, a small model skips the rejected step and writes the next one.
    start = draft.text + steps.heading_of(rejected)
    prefill = Prefill(again, start) if start else None
    messages = (*shown, user(prompts.fill(ask, **values)))
    return Request("repair", messages, sampling, seed + draft.index, prefill)


def _new_steps(draft: Draft, reply: Completion) -> tuple[Step, ...]:
    """The reply's steps, fit to follow the draft, whether or not it continued a prefill."""
    start = _start_of_new_text(draft, reply.text)
    text = reply.text[start:]
    if not text:
        return ()
    heading = steps.heading_of(draft.to_replace.text) if draft.to_replace else ""
    opening = f"{heading} " if heading and not steps.starts_with_label(text) else ""
    first, *rest = steps.split(opening + text)
    new = steps.to_steps([first.removeprefix(opening), *rest], reply.tokens, start)
    gap = "\n" if draft.text and not draft.text[-1].isspace() else ""
    return (replace(new[0], text=gap + first), *new[1:])


def _start_of_new_text(draft: Draft, text: str) -> int:
    """Past any echo of the draft, and any chatter before the step that is due."""
    history = draft.text.strip()
    start = text.index(history) + len(history) if text.lstrip().startswith(history) else 0
    due = steps.label_of(draft.to_replace.text) if draft.to_replace else None
    if due is None:
        last = steps.label_of(draft.steps[-1].text) if draft.steps else 0
        due = None if last is None else last + 1
    if due is not None:
        start += steps.start_of_label(text[start:], due) or 0
    return len(text) - len(text[start:].lstrip())
