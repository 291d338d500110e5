"""The prompts, and building one question's requests. The paper prints none, so these are ours.

Each one follows the user's question, so that all of a question's calls share a prefix.
"""

import hashlib
import re
from dataclasses import dataclass, field
from functools import cached_property

from pydantic import ValidationInfo, field_validator

from coficot.answers import ENGLISH, language_of
from coficot.config import SettingsGroup
from coficot.records import Kind, Message, Sampling, Task, estimate_tokens, text_of

_PLACEHOLDER = re.compile(r"\{(question|form|solution|number|score|feedback)\}")

ANSWER_FORMS: dict[Kind, str] = {
    "number": "the number",
    "math": "the answer in \\boxed{}",
    "choice": "the label of the right option",
    "date": "the date",
    "text": "the answer in as few words as possible",
}
OTHER_LANGUAGE = (
    ' Write the steps in {language}, but keep the words "The answer is" in English, and write '
    "numbers without thousands separators."
)
"""It follows the default `solve` prompt where the question is not in English."""


class Prompts(SettingsGroup):
    """A replacement may use the placeholders of the template that it replaces, and `{question}`."""

    solve: str = (
        'Solve it in a few short steps, each on its own line: "Step 1:", "Step 2:" and so on. '
        'Then end with "The answer is" and {form}.'
    )
    predict_steps: str = (
        "Do not solve it. How many reasoning steps does a solution need? "
        "Reply with one whole number."
    )
    feedback: str = "A checker scored it {score} out of 1, so it probably holds a mistake."
    feedback_weakest: str = "It is the least certain step of the solution, so work it out again."
    correct_solution: str = (
        "Step {number} was rejected. {feedback}\n"
        "Write the solution again, with that step corrected."
    )
    correct_step: str = (
        "Step {number} was rejected. {feedback}\n"
        "Write one corrected step to take its place, and nothing else."
    )
    correct_onward: str = (
        "Step {number} was rejected. {feedback}\nWrite a corrected step to take its place, "
        "then finish the solution. Do not repeat the earlier steps."
    )
    continue_solution: str = (
        "The solution begins like this:\n\n{solution}\n\n"
        "Write only the rest of it. Do not repeat those steps."
    )
    judge_solution: str = (
        "Proposed solution:\n\n{solution}\n\nIs this solution correct? Answer Yes or No."
    )
    judge_step: str = (
        "Proposed solution:\n\n{solution}\n\nIs the last step so far correct? Answer Yes or No."
    )
    critique_solution: str = (
        "Proposed solution:\n\n{solution}\n\nCheck it briefly, and name its first mistake if it "
        'has one. End with the line "Verdict: correct" or "Verdict: incorrect".'
    )
    critique_steps: str = (
        "Proposed solution, in numbered parts:\n\n{solution}\n\nCheck the parts in order, briefly, "
        'and stop at the first mistake. End with the line "Verdict: correct" if there is none, '
        'or else "Verdict: part N is incorrect".'
    )
    rewrite: str = "A review of your solution:\n\n{feedback}\n\nWrite an improved solution in full."

    @field_validator("*")
    @classmethod
    def _uses_its_own_placeholders(cls, template: str, info: ValidationInfo) -> str:
        default = cls.model_fields[str(info.field_name)].default
        allowed = {"question", *_PLACEHOLDER.findall(default)}
        if unknown := set(_PLACEHOLDER.findall(template)) - allowed:
            names = ", ".join(f"{{{name}}}" for name in sorted(allowed))
            raise ValueError(f"it has no {{{min(unknown)}}}; its placeholders are {names}")
        return template


@dataclass(frozen=True)
class PromptBuilder:
    """The messages, sampling settings and seeds of one question's requests."""

    task: Task
    kind: Kind
    defaults: Sampling = field(default_factory=Sampling)
    """For the fields that the task leaves open."""
    templates: Prompts = field(default_factory=Prompts)
    system_prompt: str | None = None
    run_seed: int = 0

    @cached_property
    def sampling(self) -> Sampling:
        own, defaults = self.task.sampling, self.defaults
        return Sampling(
            defaults.temperature if own.temperature is None else own.temperature,
            defaults.top_p if own.top_p is None else own.top_p,
            own.max_tokens or defaults.max_tokens,
            own.stop,
            own.extra,
        )

    @cached_property
    def problem(self) -> tuple[Message, ...]:
        """The conversation that asks for a chain."""
        if self.task.fixed_format:
            return self._conversation
        template, language = self.templates.solve, language_of(self.task.question)
        if language is not ENGLISH and template == Prompts.model_fields["solve"].default:
            template += OTHER_LANGUAGE.format(language=language.name or "the question's language")
        return self.about(template, form=ANSWER_FORMS[self.kind])

    @cached_property
    def prompt_tokens(self) -> int:
        """About how long `problem` is."""
        return sum(estimate_tokens(text_of(message)) for message in self.problem)

    def about(self, template: str, **values: object) -> tuple[Message, ...]:
        """The question with a prompt after it, or inside it where the prompt has `{question}`."""
        text = self.fill(template, **values)
        return extended(self._conversation, text, replace="{question}" in template)

    def fill(self, template: str, **values: object) -> str:
        """One pass over the template alone, so that LaTeX's braces and a model's stay intact."""
        values["question"] = self.task.question
        return _PLACEHOLDER.sub(lambda match: str(values[match[1]]), template)

    def seed(self, purpose: str, round_number: int = 0) -> int:
        """The first of consecutive seeds. Thirty bits leave room to count up on any server."""
        text = f"{self.run_seed}\n{purpose}\n{round_number}\n{self.task.question}"
        digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=4).digest()
        return int.from_bytes(digest) >> 2

    @property
    def _conversation(self) -> tuple[Message, ...]:
        system = self.system_prompt
        return (*([{"role": "system", "content": system}] if system else []), *self.task.messages)


def user(text: str) -> Message:
    return {"role": "user", "content": text}


def assistant(text: str) -> Message:
    return {"role": "assistant", "content": text}


def extended(messages: tuple[Message, ...], text: str, replace: bool) -> tuple[Message, ...]:
    """The conversation with `text` after its last question, or in the question's place."""
    *earlier, last = messages
    if last.get("role") != "user":
        return (*messages, user(text))
    content = last["content"]
    if isinstance(content, str):
        content = text if replace else f"{content}\n\n{text}"
    else:
        kept = [part for part in content if not (replace and part.get("type") == "text")]
        content = [*kept, {"type": "text", "text": text}]
    return (*earlier, {**last, "content": content})
