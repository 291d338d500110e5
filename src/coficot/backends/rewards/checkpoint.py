"""A reward model's small files: which format it has, its tokenizer and its context."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coficot.backends.rewards.encoding import RewardTokenizer
from coficot.backends.rewards.formats import FORMATS, InputFormat, Slot
from coficot.errors import CoficotError, InputError

_KINDS = {"orm": "an outcome reward model", "prm": "a process reward model"}
_CONTEXT_IF_UNSTATED = 2048


@dataclass(frozen=True, slots=True)
class RewardModelSpec:
    """A reward model as the user named it."""

    name: str
    slot: Slot
    format: str | None
    trust_remote_code: bool

    @property
    def location(self) -> str:
        return str(Path(self.name).expanduser()) if self.name.startswith("~") else self.name

    @property
    def short_name(self) -> str:
        """Without its owner or its parent folders, in lower case."""
        return Path(self.name).name.casefold()


@dataclass(frozen=True, slots=True)
class Checkpoint:
    source: RewardModelSpec
    format: InputFormat
    config: Mapping[str, Any]
    encoder: RewardTokenizer
    verdict_tokens: tuple[int, ...]
    """The ids of the format's `verdict_words`."""
    context: int
    revision: str
    """The commit on the Hub, or when the folder last changed."""


def read_checkpoint(source: RewardModelSpec) -> Checkpoint:
    """Everything but the weights, so that a wrong model fails before gigabytes are fetched."""
    try:
        return _read(source)
    except (CoficotError, ModuleNotFoundError):
        raise
    except Exception as error:  # Bad files surface as a dozen unrelated types.
        raise unreadable(source, error) from error


def unreadable(source: RewardModelSpec, error: Exception) -> InputError:
    if "trust_remote_code" in str(error):
        return InputError(
            f"The reward model {source.name} runs code of its own; "
            "if you trust it, set `trust_remote_code`."
        )
    cause = (str(error).strip() or type(error).__name__).splitlines()[0].split(". ")[0]
    return InputError(
        f"The reward model {source.name} could not be read ({cause.rstrip('.')}); "
        f"set `{source.slot}` to its name on the Hugging Face Hub, or to a folder with its files."
    )


def _read(source: RewardModelSpec) -> Checkpoint:
    from transformers.utils.hub import cached_file

    folder = Path(source.location)
    if source.name.startswith((".", "/", "~")) or folder.exists():
        config_file = folder / "config.json"
        revision = str(max(file.stat().st_mtime_ns for file in (config_file, *folder.glob("*.*"))))
    else:
        config_file = Path(cached_file(source.name, "config.json") or "")
        revision = config_file.parent.name
    config = json.loads(config_file.read_bytes())
    chosen = _choose_format(source, config)
    _check_labels(source, chosen, config)
    tokenizer = _tokenizer(source, chosen)
    reward_token = config["reward_token_id"] if chosen.name == "internlm2" else None
    encoder = RewardTokenizer(source.name, tokenizer, reward_token)
    # A format that does not fit the tokenizer shows here, before anything is sampled.
    chosen.write(encoder, "What is 1 + 1?", ["It is 2."])
    verdict_tokens = tuple(encoder.token(word) for word in chosen.verdict_words)
    context = _context(config, tokenizer.model_max_length)
    return Checkpoint(source, chosen, config, encoder, verdict_tokens, context, revision)


def _choose_format(source: RewardModelSpec, config: Mapping[str, Any]) -> InputFormat:
    architecture = (config.get("architectures") or [""])[0]
    candidates = [
        *(f for f in FORMATS if f.name == source.format),
        *(f for f in FORMATS if f.architecture and architecture.endswith(f.architecture)),
        *(f for f in FORMATS if f.named and f.named in source.short_name),
    ]
    if not candidates:
        names = ", ".join(f.name for f in FORMATS if f.slot == source.slot)
        raise InputError(
            f"Neither the name nor the config.json of {source.name} shows {_KINDS[source.slot]}; "
            f"if it is one, set `{source.slot}_format` to one of: {names}."
        )
    chosen = candidates[0]
    if chosen.slot != source.slot:
        raise InputError(
            f"{source.name} is {_KINDS[chosen.slot]}; "
            f"give it as `{chosen.slot}`, not as `{source.slot}`."
        )
    return chosen


def _check_labels(source: RewardModelSpec, chosen: InputFormat, config: Mapping[str, Any]) -> None:
    labels = len(config.get("id2label", ()))
    if labels > 2 and chosen.head != "vocabulary":
        raise InputError(
            f"{source.name} has {labels} labels, so it gives no single score; "
            "choose a reward model with one label, or with two for bad and good."
        )


def _tokenizer(source: RewardModelSpec, chosen: InputFormat) -> Any:
    from transformers import AutoTokenizer

    if chosen.name == "internlm2":
        from coficot.backends.rewards.internlm2_tokenizer import load_tokenizer

        return load_tokenizer(source.location)
    return AutoTokenizer.from_pretrained(
        source.location, trust_remote_code=runs_own_code(source, chosen)
    )


def runs_own_code(source: RewardModelSpec, chosen: InputFormat) -> bool:
    """Only generic classifiers may, as the known families' own code fails on transformers 5."""
    return source.trust_remote_code and chosen.name.endswith("-classification")


def _context(config: Mapping[str, Any], tokenizer_limit: int) -> int:
    config = config.get("text_config") or config
    positions: int = (
        config.get("max_position_embeddings") or config.get("n_positions") or _CONTEXT_IF_UNSTATED
    )
    # RoBERTa-style models reserve two positions, which only the tokenizer's limit shows.
    return tokenizer_limit if tokenizer_limit == positions - 2 else positions
