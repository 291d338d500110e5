"""How each family of reward models wants a solution written, and where its scores are."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from coficot.backends.rewards.encoding import MARK, EncodedChain, RewardTokenizer

Slot = Literal["orm", "prm"]

_QWEN_SYSTEM = r"Please reason step by step, and put your final answer within \boxed{}."
_STEP_LABEL = re.compile(r"[#*_ ]*step \d+(?:[*_]*[:.)](?!\d)[*_]*|[*_]*(?=\n|$))\s*", re.I)


@dataclass(frozen=True, slots=True)
class InputFormat:
    name: str
    slot: Slot
    write: Callable[[RewardTokenizer, str, Sequence[str]], EncodedChain]
    """Encodes a question and the exact texts of its steps."""
    head: Literal["sequence", "token", "vocabulary"]
    """What gives the scores: a classifier of the whole or of each token, or next-token logits."""
    architecture: str | None = None
    """How the class name in config.json ends."""
    named: str | None = None
    """A part of the model's name, for checkpoints whose class does not tell."""
    verdict_words: tuple[str, ...] = ()
    """For a `vocabulary` head: the word for a bad step, then the one for a good step."""


def _question_and_reply(encoder: RewardTokenizer, question: str, steps: Sequence[str]) -> list[int]:
    reply = "".join(steps).strip()
    turns = ("user", encoder.plain(question)), ("assistant", encoder.plain(reply))
    return encoder.ids(encoder.chat(*turns))


def _sequence_classification(
    encoder: RewardTokenizer, question: str, steps: Sequence[str]
) -> EncodedChain:
    if not encoder.has_chat_template:
        return encoder.pair(encoder.plain(question), encoder.plain("".join(steps).strip()))
    ids = _question_and_reply(encoder, question, steps)
    return EncodedChain(tuple(ids), (len(ids) - 1,))


def _internlm2(encoder: RewardTokenizer, question: str, steps: Sequence[str]) -> EncodedChain:
    ids = _question_and_reply(encoder, question, steps)
    if encoder.reward_token is not None and ids[-1] != encoder.reward_token:
        ids.append(encoder.reward_token)
    return EncodedChain(tuple(ids), (len(ids) - 1,))


def _math_shepherd(encoder: RewardTokenizer, question: str, steps: Sequence[str]) -> EncodedChain:
    encoder.token(" ки")  # Without its space the tag is another token, which was never trained.
    lines = (
        f"Step {number}: {_unlabelled(step)}".rstrip() + f" ки{MARK}"
        for number, step in enumerate(_step_texts(encoder, steps), start=1)
    )
    return encoder.marked(f"{encoder.plain(question)} " + "\n".join(lines), bos=True)


def _qwen_prm(encoder: RewardTokenizer, question: str, steps: Sequence[str]) -> EncodedChain:
    encoder.token("<extra_0>")
    reply = "".join(f"{step}<extra_0>{MARK}" for step in _step_texts(encoder, steps))
    turns = ("system", _QWEN_SYSTEM), ("user", encoder.plain(question)), ("assistant", reply)
    return encoder.marked(encoder.chat(*turns))


def _rlhflow(encoder: RewardTokenizer, question: str, steps: Sequence[str]) -> EncodedChain:
    first, *rest = _step_texts(encoder, steps)
    turns = []
    for step in [f"{encoder.plain(question)} {first}", *rest]:
        turns += [("user", step), ("assistant", f"+{MARK}")]
    # The verdict is the prediction of each "+", which the token before it makes.
    return encoder.marked(encoder.chat(*turns), shift=-1)


def _skywork_o1(encoder: RewardTokenizer, question: str, steps: Sequence[str]) -> EncodedChain:
    # The model was trained on lines, each tokenized alone; a step has its last line's score.
    newline = encoder.ids("\n")[-1]
    return _concatenate(
        encoder.bos + encoder.ids(encoder.plain(question) + "\n"),
        (
            [token for line in step.split("\n") for token in (*encoder.ids(line), newline)]
            for step in _step_texts(encoder, steps)
        ),
    )


def _token_classification(
    encoder: RewardTokenizer, question: str, steps: Sequence[str]
) -> EncodedChain:
    separator = encoder.ids("\n")
    return _concatenate(
        encoder.bos + encoder.ids(encoder.plain(question)),
        (encoder.ids(step) + separator for step in _step_texts(encoder, steps)),
    )


def _concatenate(prompt: Sequence[int], steps: Iterable[Sequence[int]]) -> EncodedChain:
    ids, positions = list(prompt), []
    for step in steps:
        ids += step
        positions.append(len(ids) - 1)
    return EncodedChain(tuple(ids), tuple(positions))


def _step_texts(encoder: RewardTokenizer, steps: Sequence[str]) -> list[str]:
    return [encoder.plain(step.strip()) for step in steps]


def _unlabelled(step: str) -> str:
    label = _STEP_LABEL.match(step)
    return step[label.end() :] if label else step


FORMATS = (
    InputFormat("internlm2", "orm", _internlm2, "token", "InternLM2ForRewardModel"),
    InputFormat(
        "sequence-classification",
        "orm",
        _sequence_classification,
        "sequence",
        "ForSequenceClassification",
    ),
    InputFormat("qwen-prm", "prm", _qwen_prm, "token", "Qwen2ForProcessRewardModel"),
    InputFormat(
        "skywork-o1", "prm", _skywork_o1, "token", "Qwen2ForPrmModel", "skywork-o1-open-prm"
    ),
    InputFormat(
        "token-classification", "prm", _token_classification, "token", "ForTokenClassification"
    ),
    InputFormat(
        "math-shepherd",
        "prm",
        _math_shepherd,
        "vocabulary",
        named="math-shepherd",
        verdict_words=(" -", " +"),
    ),
    InputFormat(
        "rlhflow", "prm", _rlhflow, "vocabulary", named="llama3.1-8b-prm", verdict_words=("-", "+")
    ),
)
