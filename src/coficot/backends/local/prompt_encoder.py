"""From a request to the tokens that the model reads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from jinja2 import TemplateError

from coficot.backends.local.detokenizer import THINK_END, THINK_START
from coficot.backends.local.request_fields import ReplyForm
from coficot.errors import ContextFull, InputError
from coficot.records import Message, Request, TeacherForcing, text_of

# No real text has tokens this long on average, so more is refused without tokenising it.
_CHARACTERS_A_TOKEN = 32
_SURROGATE = re.compile(r"[\ud800-\udfff]")

MOST_CANDIDATES = 10_000
_PLAIN = ReplyForm()

_TODAY = re.compile(r"""strftime_now\((["'])(.*?)\1\)""")
_FIXED_DAY = date(2025, 7, 8)


def fix_template_date(tokenizer: Any) -> None:
    """Some chat templates write today's date. With a fixed one, a seed's chains stay the same."""
    if isinstance(tokenizer.chat_template, str):
        tokenizer.chat_template = _TODAY.sub(
            lambda call: repr(_FIXED_DAY.strftime(call[2])), tokenizer.chat_template
        )


@dataclass(frozen=True, slots=True)
class EncodedPrompt:
    tokens: tuple[int, ...]
    candidates: tuple[tuple[int, ...], ...] = ()
    """The tokens of each of the request's candidates, or the first of each of its choices."""
    thinking: bool = False
    """The chat template has already opened a thinking block."""
    held_back: int = 0
    """Characters of closing white space that are left for the first new token to write."""
    openers: tuple[int, ...] = ()
    """The tokens that start with that white space."""
    dictated: tuple[int, ...] = ()
    """The reply's tokens, where they are given."""


class PromptEncoder:
    def __init__(self, tokenizer: Any, context: int) -> None:
        self._tokenizer = tokenizer
        self._context = context
        added = tokenizer.added_tokens_decoder.values()
        control = {token.content for token in added if token.special} - {THINK_START, THINK_END}
        self._control = re.compile("|".join(map(re.escape, sorted(control))) or "(?!)")
        self._can_switch_thinking = "enable_thinking" in str(tokenizer.chat_template)
        self._openers: dict[str, tuple[int, ...]] = {}

    def prompt(self, request: Request, form: ReplyForm) -> EncodedPrompt:
        if isinstance(request, TeacherForcing):
            prompt = self._prompt(self._render(request.messages[:-1], answer_now=True), "")
            text = self._content(request.messages[-1])
            reply = self._tokenizer.encode(text, add_special_tokens=False, verbose=False)
            if (size := len(prompt.tokens) + len(reply)) > self._context:
                raise self._too_long(f"{size:,} tokens")
            return replace(prompt, dictated=tuple(reply))
        start = self._defused(request.prefill.text) if request.prefill else ""
        # Whatever is read from a reply's first tokens must not come from a thought.
        answer_now = any((start, request.choices, request.candidates, request.role == "triage"))
        starts_constrained = form.grammar is not None and not form.after
        answer_now |= starts_constrained and not form.thinking
        text = self._render((request.prefill or request).messages, answer_now, form)
        if starts_constrained and not answer_now and self._can_switch_thinking:
            # The grammar would leave the model no way to open its thought.
            text += "" if text.rstrip().endswith((THINK_START, THINK_END)) else f"{THINK_START}\n"
        prompt = self._prompt(text, start)
        return replace(prompt, candidates=self._candidates(request, text + start, prompt.tokens))

    def _prompt(self, text: str, start: str) -> EncodedPrompt:
        thinking = text.rstrip().endswith(THINK_START)
        text += start
        if len(text) > self._context * _CHARACTERS_A_TOKEN:
            raise self._too_long(f"{len(text):,} characters")
        if _SURROGATE.search(text):
            raise InputError("The prompt has bytes that are not text; save or send it as UTF-8.")
        tokens, lead = self._encode_open(text) if start else (self._encode(text), "")
        if len(tokens) >= self._context:
            raise self._too_long(f"{len(tokens):,} tokens")
        if not tokens:
            raise InputError("The prompt is empty; give the model something to continue.")
        return EncodedPrompt(tuple(tokens), (), thinking, len(lead), self._starting_with(lead))

    def _too_long(self, size: str) -> ContextFull:
        return ContextFull(
            f"The prompt has {size} and the model's context holds {self._context:,} tokens, "
            f"reply included; shorten the question or choose a model with a longer context."
        )

    def _render(
        self, messages: Sequence[Message], answer_now: bool, form: ReplyForm = _PLAIN
    ) -> str:
        turns = [{**message, "content": self._content(message)} for message in messages]
        if turns and form.instruction:
            # First, so that requests with one schema share it in the cache.
            turns[0]["content"] = f"{self._defused(form.instruction)}\n\n{turns[0]['content']}"
        if not self._tokenizer.chat_template:
            return "".join(f"{turn['content']}\n" for turn in turns)
        thinking = False if answer_now else form.thinking
        options = {} if thinking is None else {"enable_thinking": thinking}
        try:
            text: str = self._tokenizer.apply_chat_template(
                turns, tokenize=False, add_generation_prompt=True, **options
            )
        except (TemplateError, ValueError) as error:
            raise InputError(
                f"The model's chat template refuses these messages ({error}); "
                f"change them or choose another model."
            ) from error
        if thinking is False and text.rstrip().endswith(THINK_START):
            return f"{text}\n{THINK_END}\n\n"
        if answer_now and self._can_switch_thinking and self._asks_to_think(turns, text):
            return f"{text}{THINK_START}\n\n{THINK_END}\n"
        return text

    @staticmethod
    def _asks_to_think(turns: Sequence[Message], text: str) -> bool:
        """In SmolLM3's template, `/think` in the system prompt overrides `enable_thinking`."""
        return "/think" in turns[0]["content"] and not text.rstrip().endswith(THINK_END)

    def _content(self, message: Message) -> str:
        content = message.get("content") or ""
        for part in () if isinstance(content, str) else content:
            if part.get("type") != "text":
                raise InputError(
                    f"The embedded model reads only text, not a part of type "
                    f"{part.get('type')!r}; remove it or use a server through `base_url`."
                )
        return self._defused(text_of(message))

    def _defused(self, text: str) -> str:
        """A control token that is spelled out in a message must not end its turn."""
        return self._control.sub(lambda m: f"{m[0][0]}\N{ZERO WIDTH SPACE}{m[0][1:]}", text)

    def _encode(self, text: str) -> list[int]:
        # A chat template writes its own start token.
        add_start = not self._tokenizer.chat_template
        return list(self._tokenizer.encode(text, add_special_tokens=add_start, verbose=False))

    def _encode_open(self, text: str) -> tuple[list[int], str]:
        """Tokens for text that goes on, and the start that its next token must have.

        White space is split differently at the end of a text than before a word, and models
        write badly after the former. So tokenise it before a letter, and drop the letter.
        """
        if text[-1] in " \t\n":
            *tokens, last = self._encode(text + "x")
            piece = self._tokenizer.convert_ids_to_tokens(last)
            spelled = self._tokenizer.decode([last], clean_up_tokenization_spaces=False)
            if piece.endswith("x") and spelled.lstrip(" \t\n") == "x":
                return tokens, piece[:-1]
        return self._encode(text), ""

    def _starting_with(self, lead: str) -> tuple[int, ...]:
        if lead and lead not in self._openers:
            vocabulary = self._tokenizer.get_vocab().items()
            self._openers[lead] = tuple(i for piece, i in vocabulary if piece.startswith(lead))
        return self._openers.get(lead, ())

    def _candidates(
        self, request: Request, text: str, tokens: tuple[int, ...]
    ) -> tuple[tuple[int, ...], ...]:
        if not (request.choices or request.candidates):
            return ()
        length = len(tokens)
        # Tokens do not reach across a control token, so only what follows the last one matters.
        if controls := list(self._control.finditer(text)):
            first = self._tokenizer.convert_tokens_to_ids(controls[-1][0])
            if self._tokenizer.chat_template and first in tokens:
                text = text[controls[-1].start() :]
                tokens = tokens[-1 - tokens[::-1].index(first) :]
        if request.choices:
            return tuple(self._following(word, text, tokens)[:1] for word in request.choices)
        if len(request.candidates) > MOST_CANDIDATES:
            raise InputError(f"The request has over {MOST_CANDIDATES:,} candidates; give fewer.")
        # The end of the turn tells a candidate from a longer one that starts with it.
        end = self._tokenizer.eos_token_id
        whole = [
            (*self._following(self._defused(c), text, tokens), end) for c in request.candidates
        ]
        if (size := length + max(map(len, whole), default=0)) > self._context:
            raise self._too_long(f"{size:,} tokens")
        return tuple(whole)

    def _following(self, word: str, text: str, tokens: tuple[int, ...]) -> tuple[int, ...]:
        """As the word is tokenised after this prompt, which may differ from how it is alone."""
        if not word or _SURROGATE.search(word):
            raise InputError("One of the request's choices is empty or not text; give each a word.")
        joined = self._encode(text + word)
        following = joined[len(tokens) :] if tuple(joined[: len(tokens)]) == tokens else []
        return tuple(following or self._tokenizer.encode(word, add_special_tokens=False))
