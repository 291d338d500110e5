"""A loaded model, with its cache and its scheduler."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from coficot.backends.base import Identity
from coficot.backends.local.candidates import CandidateTree
from coficot.backends.local.grammar import Grammars
from coficot.backends.local.job import Delivery, Job, WorkResult
from coficot.backends.local.loading import free_memory
from coficot.backends.local.model_runners import make_runner
from coficot.backends.local.precision import prepare
from coficot.backends.local.prompt_encoder import EncodedPrompt, PromptEncoder
from coficot.backends.local.request_fields import ReplyForm, reply_form
from coficot.backends.local.scheduler import Scheduler
from coficot.backends.local.settings import LocalSettings, Projection
from coficot.backends.local.writing import JobDefaults, WritingJob
from coficot.errors import InputError
from coficot.records import Request


class Engine:
    def __init__(self, name: str, settings: LocalSettings, probe: Projection | None) -> None:
        loaded, shape, precision = prepare(name, settings)
        model = loaded.model
        config = model.config.get_text_config()
        state_size = _state_size(probe, config)
        # Half of what is free is left for the passes themselves, and for other models.
        memory = min(int(settings.cache_gb * 2**30), free_memory(model.device) // 2)
        layers = probe.layers if probe else ()
        self.runner = make_runner(model, shape, layers, memory, exact=precision == "exact")
        self.identity = Identity(name, loaded.revision, _deciding_settings(settings, precision))
        self.scheduler = Scheduler(self.runner, model.device.type)
        context = loaded.context if shape is None else _steady_context(config, loaded.context)
        self._encoder = PromptEncoder(loaded.tokenizer, context)
        self._thinking = settings.thinking
        defaults = model.generation_config
        listed = defaults.eos_token_id
        ends = [loaded.tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])]
        ends = [token for token in dict.fromkeys(ends) if token is not None]
        directions = None
        if probe is not None and probe.directions is not None:
            directions = torch.tensor(probe.directions, dtype=torch.float32, device=model.device)
        self._defaults = JobDefaults(
            loaded.tokenizer,
            config.vocab_size,
            Grammars(loaded.tokenizer, config.vocab_size, ends),
            frozenset(ends),
            temperature=1.0 if defaults.temperature is None else defaults.temperature,
            top_p=1.0 if defaults.top_p is None else defaults.top_p,
            max_length=min(context, self.runner.capacity),
            max_thinking_tokens=settings.max_thinking_tokens,
            state_size=state_size,
            directions=directions,
        )

    def jobs(self, requests: Sequence[Request], deliver: Callable[[WorkResult], None]) -> list[Job]:
        """A job for each request that can run. The others' failures are delivered at once."""
        jobs: list[Job] = []
        last: tuple[Request, ReplyForm, EncodedPrompt] | None = None
        for request in requests:
            delivery = Delivery(request, deliver)
            try:
                # The requests of a wave are neighbours, and are tokenised once.
                if last is None or last[0] != replace(request, seed=0):
                    form = reply_form(request, self._thinking)
                    last = replace(request, seed=0), form, self._prompt(request, form)
                _, form, prompt = last
                if prompt.candidates:
                    jobs.append(CandidateTree(prompt, delivery).root())
                else:
                    jobs.append(WritingJob(prompt, form, self._defaults, delivery))
            except InputError as error:
                delivery.fail(error)
        return jobs

    def _prompt(self, request: Request, form: ReplyForm) -> EncodedPrompt:
        prompt = self._encoder.prompt(request, form)
        if len(prompt.tokens) + max(map(len, prompt.candidates), default=1) > self.runner.capacity:
            raise InputError(
                f"The prompt has {len(prompt.tokens):,} tokens and the attention cache holds "
                f"{self.runner.capacity:,}; raise `cache_gb` or free some memory."
            )
        return prompt


def _deciding_settings(settings: LocalSettings, precision: str) -> dict[str, Any]:
    """Those that shape a reply. Unset ones are left out, so that older stored replies are found."""
    thinking = settings.model_dump(include={"thinking", "max_thinking_tokens"}, exclude_none=True)
    return {"precision": precision, **thinking}


def _steady_context(config: Any, context: int) -> int:
    """Past the original context, LongRoPE changes every position, which spoils the cache."""
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") != "longrope":
        return context
    return int(rope["original_max_position_embeddings"])


def _state_size(probe: Projection | None, config: Any) -> int:
    if probe is None:
        return 0
    size: int = len(probe.layers) * config.hidden_size
    fits = bool(size) and all(0 <= layer <= config.num_hidden_layers for layer in probe.layers)
    if not fits or (probe.directions is not None and probe.directions.shape[1:] != (size,)):
        raise InputError(
            f"The probe does not fit this model, which has {config.num_hidden_layers} layers of "
            f"width {config.hidden_size}; fit a probe on this model."
        )
    return size
