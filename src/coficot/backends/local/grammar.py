"""Holding a reply to a JSON Schema or a set of labels. llguidance says which tokens may follow."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import llguidance.hf
import torch
from llguidance import LLMatcher, LLParserLimits, LLTokenizer
from torch import Tensor

from coficot.errors import InputError
from coficot.records import Constraint

LONGEST_GRAMMAR = 2**20
"""In characters."""
# One line, as `json.dumps` writes it. With free white space, a small model may write nothing else.
_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def constraint_grammar(constraint: Constraint, thinking: bool | None, lenient: bool = False) -> str:
    """In llguidance's dialect of Lark. A `lenient` one skips keywords that it cannot enforce."""
    if (constraint.schema is None) == (not constraint.labels) or not all(constraint.labels):
        raise InputError("A constraint needs either a schema, or labels that are not empty.")
    if constraint.schema is None:
        value = " | ".join(map(_literal, constraint.labels))
    else:
        value = _json_rule(constraint.schema, lenient)
    return _grammar(value, spaced=bool(thinking or constraint.after.strip()))


def tool_grammar(parameters: Mapping[str, Mapping[str, Any]], thinking: bool | None) -> str:
    """A call of one of these functions, by name. Each schema keeps its own `$defs`."""
    calls = [f'{_literal(call_start(name))} rule{i} "}}"' for i, name in enumerate(parameters)]
    rules = [f"rule{i}: {_json_rule(schema)}" for i, schema in enumerate(parameters.values())]
    return "\n".join([_grammar(" | ".join(calls), spaced=bool(thinking)), *rules])


def _grammar(value: str, spaced: bool) -> str:
    """After other text, the model may first write the white space that it expects there."""
    space = r"/[ \n]{0,2}/" if spaced else ""
    return f"start: {space} value\nvalue: {value}"


def call_start(name: str) -> str:
    return f'{{"name": {_literal(name)}, "arguments": '


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _json_rule(schema: Mapping[str, Any], lenient: bool = False) -> str:
    options = {**_LAYOUT, "lenient": lenient}
    if lenient:
        schema = json.loads(schema_text(schema), object_hook=_without_unusable_pattern)
    return f"%json {schema_text({**schema, 'x-guidance': options})}"


def _without_unusable_pattern(schema: dict[str, Any]) -> dict[str, Any]:
    """llguidance has no `\\b` or look-around. The reply is checked against the pattern anyway."""
    if isinstance(pattern := schema.get("pattern"), str) and not _is_usable(pattern):
        del schema["pattern"]
    return schema


@lru_cache(maxsize=256)
def _is_usable(pattern: str) -> bool:
    rule = _json_rule({"type": "string", "pattern": pattern})
    return not LLMatcher.validate_grammar(_grammar(rule, spaced=False))


def schema_text(schema: object) -> str:
    try:
        return json.dumps(schema, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"The schema is not plain JSON ({error}); simplify it.") from error


class Grammars:
    """Compiles grammars for one model's vocabulary."""

    def __init__(self, tokenizer: Any, size: int, end_tokens: Sequence[int]) -> None:
        self._tokenizer, self._size, self._end_tokens = tokenizer, size, list(end_tokens)
        # The rows of a table share one.
        self._compiled = lru_cache(maxsize=8)(self._compile)

    @cached_property
    def _vocabulary(self) -> LLTokenizer:
        """Takes about a second, so it waits for the first constraint."""
        try:
            return llguidance.hf.from_tokenizer(self._tokenizer, self._size, self._end_tokens)
        except ValueError as error:
            raise InputError(
                f"This model's tokenizer cannot serve constrained output ({error}); "
                f"choose another model."
            ) from error

    def matcher(self, grammar: str) -> LLMatcher:
        return self._compiled(grammar).deep_copy()

    def tokens(self, text: str) -> list[int]:
        """For the middle of a reply: with no start token, and no space put in front."""
        return self._vocabulary.tokenize_str(text)

    def piece(self, token: int) -> str:
        return self._vocabulary.decode_str([token])

    def banned(self, matcher: LLMatcher) -> Tensor:
        allowed = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)
        return allowed[: self._size] == 0

    def _compile(self, grammar: str) -> LLMatcher:
        if len(grammar) > LONGEST_GRAMMAR:
            raise InputError(
                f"The schema or the labels have over {LONGEST_GRAMMAR:,} characters; shorten them."
            )
        if any("\ud800" <= character <= "\udfff" for character in set(grammar)):
            raise InputError("The schema or a label is not text; send it as UTF-8.")
        limits = LLParserLimits(verbose_errors=False)
        matcher = LLMatcher(self._vocabulary, grammar, log_level=0, limits=limits)
        if matcher.is_error():
            raise grammar_error(matcher)
        return matcher


def grammar_error(matcher: LLMatcher) -> InputError:
    cause = matcher.get_error().strip().splitlines()[0][:300]
    return InputError(
        f"The embedded model cannot follow this schema or these labels ({cause}); simplify them."
    )
