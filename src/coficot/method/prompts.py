"""The prompts, and building one question's requests. The paper prints none, so these are ours.

Each one follows the user's question, so that all of a question's calls share a prefix.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from pydantic import ValidationInfo, field_validator

from coficot.answers import ENGLISH, language_of
from coficot.answers.declared import MARKER, AnswerType
from coficot.config import SettingsGroup
from coficot.records import (
    Kind,
    Message,
    Prefill,
    Request,
    Role,
    Sampling,
    Task,
    estimate_tokens,
    text_of,
)

GREEDY = 1e-5
"""Servers take a temperature under this for zero. A `top_p` under it leaves one token."""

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
ANSWER_LINE = ('Then end with a line of "Answer:" and ', 'Then give as the JSON\'s "answer" ')
"""How `reason` asks for the answer, and how it does of a server that allows nothing but JSON."""
LONGEST_FRAME = 200
"""Characters of a prompt, from its cell's line on, that may be repeated with each example."""
SPARE_TOKENS = 32
"""For what may surround a bare value: a JSON object, a fence or a few words."""


class Prompts(SettingsGroup):
    """A replacement may use the placeholders of the template that it replaces, and `{question}`."""

    solve: str = (
        'Solve it in a few short steps, each on its own line: "Step 1:", "Step 2:" and so on. '
        'Then end with "The answer is" and {form}.'
    )
    reason: str = (
        'Reason in at most three short sentences. Then end with a line of "Answer:" and {form}.'
    )
    direct: str = "Reply with {form}, and nothing else."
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
    correct_rejected: str = (
        "A check rejected that. {feedback}\nCorrect it, and reply in the same form as before."
    )
    avoid_rejected: str = "An earlier attempt was rejected. {feedback}\nAvoid that mistake."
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
    declared: AnswerType | None = None
    direct: bool = False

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

    def is_greedy(self, extra_body: Mapping[str, object]) -> bool:
        """Whether every sample would be the same."""
        sampling = self.sampling
        fields = {**extra_body, **sampling.extra}
        lowest = min(sampling.temperature or 0, sampling.top_p or 0)
        return lowest < GREEDY or 1 in (fields.get("top_k"), fields.get("min_p"))

    @property
    def asks_for_steps(self) -> bool:
        return not (self.task.fixed_format or self.task.swapped or self.direct)

    @cached_property
    def problem(self) -> tuple[Message, ...]:
        """The conversation that asks for a chain."""
        if self.task.fixed_format or self._turns_alike:
            return self._conversation
        if self.declared or self.direct:
            form = self.declared.form if self.declared else ANSWER_FORMS[self.kind]
            return self.about(
                self.templates.direct if self.direct else self.templates.reason, form=form
            )
        template, language = self.templates.solve, language_of(self.task.question)
        if language is not ENGLISH and template == Prompts.model_fields["solve"].default:
            template += OTHER_LANGUAGE.format(language=language.name or "the question's language")
        return self.about(template, form=ANSWER_FORMS[self.kind])

    @cached_property
    def prompt_tokens(self) -> int:
        """About how long `problem` is."""
        return sum(estimate_tokens(text_of(message)) for message in self.problem)

    def requests(self, role: Role, round_number: int, indices: Sequence[int]) -> dict[int, Request]:
        """By index. Of a pair, the odd ones have the swapped order, and come last so that each
        order's seeds count up and can share a call."""
        seed, orders = self.seed("chain", round_number), self._orders
        constraint = None
        if self.declared and self.declared.constraint and not self.task.fixed_format:
            constraint = self.declared.constraint
            if not self.direct:
                constraint = replace(constraint, after=MARKER, rewording=ANSWER_LINE)
        ask = partial(Request, role, constraint=constraint, enough_tokens=self._enough_tokens)
        return {
            i: ask(problem, self.sampling, seed + i // len(orders))
            for order, problem in enumerate(orders)
            for i in indices
            if i % len(orders) == order
        }

    def candidate_requests(self) -> list[Request]:
        """For each possible answer's probability, which a server gives along a greedy reply."""
        assert self.declared
        greedy, candidates = replace(self.sampling, temperature=0), self.declared.candidates
        ask = partial(Request, "sampling", candidates=candidates, enough_tokens=self._enough_tokens)
        return [ask(problem, greedy, self.seed("candidates")) for problem in self._orders]

    def continuation(self, role: Role, prefix: str, seed: int) -> Request:
        """For the rest of a chain that begins with `prefix`."""
        if not prefix:
            return Request(role, self.problem, self.sampling, seed)
        quoted = self.fill(self.templates.continue_solution, solution=prefix.rstrip())
        messages = extended(self.problem, quoted, instead=False)
        return Request(role, messages, self.sampling, seed, Prefill(self.problem, prefix))

    def unswapped(self, label: str, index: int) -> str:
        """What the sample of this index means by a label, in the order that the caller gave."""
        if not (self.task.swapped and self.declared and index % 2):
            return label
        first, second, *_ = self.declared.candidates
        return {first: second, second: first}.get(label, label)

    def about(self, template: str, **values: object) -> tuple[Message, ...]:
        """The question with a prompt after it, or inside it where the prompt has `{question}`."""
        text = self.fill(template, **values)
        if "{question}" in template and self.declared and not self.task.examples:
            text = f"{self.declared.description}\n\n{text}".lstrip()
        return extended(self._conversation, text, instead="{question}" in template)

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
        system, messages = self.system_prompt, self.task.messages
        turns = [
            turn
            for question, answer in self.task.examples
            for turn in (user(question), assistant(self._as_reply(answer)))
        ]
        if self._turns_alike:
            turns, messages = self._turns_alike[:-1], (*messages[:-1], self._turns_alike[-1])
        elif self.declared and self.declared.description and not self.task.fixed_format:
            # It comes once and first, so that a table's rows share it as a prefix.
            if turns:
                turns[:1] = _introduced((turns[0],), self.declared.description)
            else:
                messages = _introduced(messages, self.declared.description)
        if system and messages[0]["role"] == "system":  # Qwen's templates take only one.
            system, messages = f"{system}\n\n{text_of(messages[0])}", messages[1:]
        opening = [{"role": "system", "content": system}] if system else []
        return (*opening, *messages[:-1], *turns, *messages[-1:])

    @cached_property
    def _turns_alike(self) -> list[Message]:
        """For a bare object: the instructions once, and then each example and the question in one
        form. A small model that meets instructions only in the last turn forgets the examples."""
        task, declared = self.task, self.declared
        is_object = self.direct and declared and declared.kind == "object" and not task.fixed_format
        if not (declared and is_object and task.examples and len(task.text_spans) == 1):
            return []
        ((start, end),), question = task.text_spans, task.question
        head, _, before = question[:start].rpartition("\n")
        after, answers = question[end:], [answer for _, answer in task.examples]
        if len(before + after) > LONGEST_FRAME or "{question}" in self.templates.direct:
            return []
        shape = "" if declared.is_shown_by(answers) else declared.description
        parts = shape, head.strip(), self.fill(self.templates.direct, form=declared.form)
        turns = [
            turn
            for cells, answer in task.examples
            for turn in (user(before + cells + after), assistant(answer))
        ]
        turns[:1] = _introduced((turns[0],), "\n\n".join(filter(None, parts)))
        return [*turns, user(question[start - len(before) :])]

    def _as_reply(self, answer: str) -> str:
        kind = self.declared and self.declared.kind
        if kind in ("code", "sql"):
            return f"```{'sql' if kind == 'sql' else ''}\n{answer}\n```"
        return answer if kind or self.direct else f"The answer is {answer}"

    @cached_property
    def _enough_tokens(self) -> int | None:
        """A token is at least a byte. Objects and programs have no length that is always enough."""
        if not (self.direct and self.declared) or self.task.fixed_format:
            return None
        match self.declared.kind:
            case "label":
                return SPARE_TOKENS + max(len(own.encode()) for own in self.declared.candidates)
            case "labels":
                return SPARE_TOKENS + 2 * len(self.declared.description.encode())
            case "rating":
                return SPARE_TOKENS
        return None

    @cached_property
    def _orders(self) -> list[tuple[Message, ...]]:
        if not self.task.swapped:
            return [self.problem]
        return [
            self.problem,
            replace(self, task=replace(self.task, messages=self.task.swapped)).problem,
        ]


def user(text: str) -> Message:
    return {"role": "user", "content": text}


def assistant(text: str) -> Message:
    return {"role": "assistant", "content": text}


def extended(messages: tuple[Message, ...], text: str, instead: bool) -> tuple[Message, ...]:
    """The conversation with `text` after its last question, or in the question's place."""
    *earlier, last = messages
    if last.get("role") != "user":
        return (*messages, user(text))
    content = last["content"]
    if isinstance(content, str):
        content = text if instead else f"{content}\n\n{text}"
    else:
        kept = [part for part in content if not (instead and part.get("type") == "text")]
        content = [*kept, {"type": "text", "text": text}]
    return (*earlier, {**last, "content": content})


def _introduced(messages: tuple[Message, ...], text: str) -> tuple[Message, ...]:
    """The conversation with `text` before its last question."""
    *earlier, last = messages
    if last.get("role") != "user":
        return (*messages, user(text))
    own = last["content"]
    content = f"{text}\n\n{own}" if isinstance(own, str) else [{"type": "text", "text": text}, *own]
    return (*earlier, {**last, "content": content})
