"""Tiny models with random weights, and shorthands for asking them."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from coficot.records import Request, Sampling, Task

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT = 2048
TEMPLATE = (
    "{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)
_WINDOWS = {"sliding_window": 40, "layer_types": ["sliding_attention", "full_attention"]}
_LONGROPE = {"rope_type": "longrope", "short_factor": [1.0] * 8, "long_factor": [2.0] * 8}
PAGED = {
    "llama": {},
    "smollm3": {"no_rope_layer_interval": 2},
    "qwen2": {},
    "qwen3": {"head_dim": 32},
    "mistral": {"sliding_window": 40},
    "phi3": {"original_max_position_embeddings": 256, "rope_parameters": _LONGROPE},
    "gemma2": {"head_dim": 16, "attn_logit_softcapping": 1.0, **_WINDOWS},
    "gemma3_text": {"head_dim": 16, **_WINDOWS},
}
UNPAGED = {"lfm2": {"layer_types": ["conv", "full_attention"]}}


def byte_tokenizer(template=TEMPLATE):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({piece: i for i, piece in enumerate(alphabet)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(
        tokenizer_object=core,
        eos_token="<|end|>",
        extra_special_tokens=["<|turn|>"],
        chat_template=template,
    )


def save_model(kind, folder):
    tokenizer = byte_tokenizer()
    config = AutoConfig.for_model(
        kind,
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=CONTEXT,
        # Large enough for attention to be far from uniform, so that its mistakes show.
        initializer_range=0.15,
        bos_token_id=None,
        pad_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
        **(PAGED | UNPAGED)[kind],
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = AutoModelForCausalLM.from_config(config)
        for name, parameter in model.named_parameters():
            if name.endswith("bias"):
                parameter.data.normal_(std=0.2)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def plain_model(name):
    return AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, attn_implementation="eager"
    ).requires_grad_(False)


def ask(question, seed=0, prefill=None, choices=(), **sampling):
    sampling = Sampling(**{"temperature": 0.8, "max_tokens": 12, **sampling})
    return Request("sampling", Task.ask(question).messages, sampling, seed, prefill, choices)


async def answers(generator, requests):
    """In the order of the requests."""
    replies = {id(reply.request): reply async for reply in generator.generate(requests)}
    return [replies[id(request)] for request in requests]
