"""Text to token ids, with a record of the positions at which scores are read."""

import re
from bisect import bisect_left
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from coficot.errors import InputError

MARK = "\uffff"
"""Written right after the token that carries a score. A noncharacter, so no text needs it."""


@dataclass(frozen=True, slots=True)
class EncodedChain:
    ids: tuple[int, ...]
    positions: tuple[int, ...]
    """One index into `ids` for each score."""
    second_segment: int | None = None
    """Where the answer starts, for encoders that give the two texts of a pair different types."""


class RewardTokenizer:
    """A reward model's tokenizer, and the few things that formats do with it."""

    def __init__(self, model: str, tokenizer: Any, reward_token: int | None = None) -> None:
        self.model = model
        self.reward_token = reward_token
        self.bos: list[int] = [] if tokenizer.bos_token_id is None else [tokenizer.bos_token_id]
        self.has_chat_template = bool(tokenizer.chat_template)
        self._tokenizer = tokenizer
        controls = [t.content for t in tokenizer.added_tokens_decoder.values() if t.special]
        # vLLM scores at every one of Qwen's separators, whether or not it is listed as special.
        self._control_start = _first_characters([*controls, "<extra_0>"])
        # The first call turns off any truncation in tokenizer.json, and is not safe in parallel.
        self.ids("")

    def plain(self, text: str) -> str:
        """A user's or a model's text, with a space in anything that would be a control token."""
        text = text.encode(errors="replace").decode().replace(MARK, "\ufffd")
        return self._control_start.sub(r"\g<0> ", text)

    def ids(self, text: str) -> list[int]:
        return list(self._tokenizer(text, add_special_tokens=False, verbose=False).input_ids)

    def token(self, word: str) -> int:
        """The id that `word` has inside a text. A format cannot use a tokenizer that splits it."""
        before, ids = self.ids("x"), self.ids(f"x{word}")
        if ids[:-1] != before or ids[-1] == self._tokenizer.unk_token_id:
            raise InputError(
                f"The tokenizer of {self.model} has no single token for {word!r}, which its "
                "format needs; check the model's files and `prm_format`."
            )
        return ids[-1]

    def chat(self, *turns: tuple[str, str]) -> str:
        """The text of a finished conversation of (role, content) turns, BOS included."""
        if not self.has_chat_template:
            raise InputError(
                f"The tokenizer of {self.model} has no chat template, which its format needs; "
                "check the model's files and its format."
            )
        messages = [{"role": role, "content": content} for role, content in turns]
        return str(self._tokenizer.apply_chat_template(messages, tokenize=False))

    def marked(self, text: str, *, bos: bool = False, shift: int = 0) -> EncodedChain:
        """Tokenize the text in one piece, as the model was trained, and find its marks."""
        pieces = text.split(MARK)
        encoding = self._tokenizer(
            "".join(pieces), add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        ends = [end for _, end in encoding.offset_mapping]
        start = self.bos if bos else []
        marks = accumulate(map(len, pieces[:-1]))
        positions = (len(start) + bisect_left(ends, mark) + shift for mark in marks)
        return EncodedChain((*start, *encoding.input_ids), tuple(positions))

    def pair(self, first: str, second: str) -> EncodedChain:
        """Two texts with the tokenizer's own separators, as cross-encoders read them."""
        # An empty second text would be taken for none, and lose its separator.
        encoding = self._tokenizer(first, second or " ", verbose=False)
        ids, types = tuple(encoding.input_ids), encoding.get("token_type_ids", ())
        return EncodedChain(ids, (len(ids) - 1,), types.index(1) if 1 in types else None)


def _first_characters(words: list[str]) -> re.Pattern[str]:
    return re.compile(f"(?=(?:{'|'.join(map(re.escape, words))})).", re.DOTALL)
