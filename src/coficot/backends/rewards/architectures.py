"""Every reward model as one of transformers' own classes, so that no remote code is needed."""

from typing import Any

from torch import nn
from transformers import (
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    LlamaConfig,
    LlamaForTokenClassification,
    Qwen2ForTokenClassification,
)

from coficot.backends.local import LocalSettings
from coficot.backends.local.loading import choose_device, choose_dtype, load, one_at_a_time
from coficot.backends.rewards.checkpoint import Checkpoint, runs_own_code, unreadable
from coficot.errors import InputError

_INTERNLM2_NAMES = {
    r"tok_embeddings\.": "embed_tokens.",
    r"attention\.wqkv\.": "self_attn.wqkv.",
    r"attention\.wo\.": "self_attn.o_proj.",
    r"feed_forward\.w1\.": "mlp.gate_proj.",
    r"feed_forward\.w2\.": "mlp.down_proj.",
    r"feed_forward\.w3\.": "mlp.up_proj.",
    r"attention_norm\.": "input_layernorm.",
    r"ffn_norm\.": "post_attention_layernorm.",
    r"^v_head\.": "score.",
}


class QwenProcessRewardModel(Qwen2ForTokenClassification):  # type: ignore[no-untyped-call]
    def __init__(self, config: Any) -> None:
        super().__init__(config)  # type: ignore[no-untyped-call]
        width = config.hidden_size
        self.score: Any = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 2))


class InternLM2RewardModel(LlamaForTokenClassification):  # type: ignore[no-untyped-call]
    """Llama, with the three attention projections in one matrix until `unfuse` is called."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)  # type: ignore[no-untyped-call]
        rows = (config.num_attention_heads + 2 * config.num_key_value_heads) * config.head_dim
        for attention in self._attentions():
            del attention.q_proj, attention.k_proj, attention.v_proj
            attention.wqkv = nn.Linear(config.hidden_size, rows, bias=config.attention_bias)

    def unfuse(self) -> None:
        """For each key-value head in turn, `wqkv` holds its query heads, its key and its value."""
        parts = {"q_proj": slice(0, -2), "k_proj": slice(-2, -1), "v_proj": slice(-1, None)}
        shape = (self.config.num_key_value_heads, -1, self.config.head_dim)
        for attention in self._attentions():
            for name, heads in parts.items():
                projection = nn.Linear(1, 1, bias=False, device="meta")
                for kind, fused in attention.wqkv.named_parameters():
                    rows = fused.detach().unflatten(0, shape)[:, heads].flatten(0, 2)
                    setattr(projection, kind, nn.Parameter(rows.clone()))
                setattr(attention, name, projection)
            del attention.wqkv

    def _attentions(self) -> list[Any]:
        return [layer.self_attn for layer in self.base_model.layers]  # type: ignore[union-attr]


def load_model(checkpoint: Checkpoint, settings: LocalSettings) -> Any:
    source, form = checkpoint.source, checkpoint.format
    if form.name == "internlm2":
        return _load_internlm2(checkpoint, settings)
    settings = settings.model_copy(update={"trust_remote_code": runs_own_code(source, form)})
    if form.name == "qwen-prm":
        return load(QwenProcessRewardModel, source.name, settings).model
    if form.name == "skywork-o1":
        head = {"num_labels": 1, "key_mapping": {r"^v_head\.summary\.": "score."}}
        return load(Qwen2ForTokenClassification, source.name, settings, **head).model
    auto_class = {
        "sequence": AutoModelForSequenceClassification,
        "token": AutoModelForTokenClassification,
        "vocabulary": AutoModelForCausalLM,
    }[form.head]
    return load(auto_class, source.name, settings).model


def _load_internlm2(checkpoint: Checkpoint, settings: LocalSettings) -> Any:
    """Not through `load`, which would ask the checkpoint's own code for a tokenizer."""
    source, device = checkpoint.source, choose_device(settings.device)
    unwanted = ("model_type", "architectures", "auto_map", "attn_implementation", "id2label")
    shared = {key: value for key, value in checkpoint.config.items() if key not in unwanted}
    try:
        config = LlamaConfig(**shared, attention_bias=shared.get("bias", True))
        config.update({"num_labels": 1, "token_classification_bias": False})
        with one_at_a_time():
            loaded: Any = InternLM2RewardModel.from_pretrained(
                source.location,
                config=config,
                key_mapping=_INTERNLM2_NAMES,
                dtype=choose_dtype(device, settings.precision),
                output_loading_info=True,
            )
        model, report = loaded
        if not report["missing_keys"]:
            model.unfuse()
            return model.to(device).eval().requires_grad_(False)
    except Exception as error:
        raise unreadable(source, error) from error
    raise InputError(
        f"The model {source.name} has no weights for {min(report['missing_keys'])}, so it is not "
        "an InternLM2 reward model; choose a model of that kind."
    )
