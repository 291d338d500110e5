"""Writes a SmolLM2 or SmolLM3 model in llama.cpp's format."""

import json
from itertools import chain
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download


def write_gguf(model_id: str, path: Path, quantise: bool, revision: str | None = None) -> None:
    """Convert a model from the Hugging Face Hub, with its matrices in Q8_0 or else in f16."""

    def file(name):
        return Path(hf_hub_download(model_id, name, revision=revision))

    def read_json(name):
        return json.loads(file(name).read_bytes())

    config = read_json("config.json")
    writer = gguf.GGUFWriter(path, config["model_type"])
    is_smollm3 = config["model_type"] == "smollm3"
    writer.add_name(model_id)
    writer.add_file_type(
        gguf.LlamaFileType.MOSTLY_Q8_0 if quantise else gguf.LlamaFileType.MOSTLY_F16
    )
    _add_shape(writer, config)
    _add_tokenizer(
        writer, config, read_json("tokenizer.json"), "smaug-bpe" if is_smollm3 else "smollm"
    )
    if is_smollm3:
        shards = sorted(set(read_json("model.safetensors.index.json")["weight_map"].values()))
    else:
        shards = ["model.safetensors"]
        writer.add_chat_template(read_json("tokenizer_config.json")["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    packing = gguf.GGMLQuantizationType.Q8_0 if quantise else gguf.GGMLQuantizationType.F16
    for name, weights in chain.from_iterable(_tensors(file(shard)) for shard in shards):
        if count := heads.get(name.split(".")[-2]):
            # transformers rotates the two halves of a head; llama.cpp rotates neighbouring rows.
            halves = weights.reshape(count, 2, -1, weights.shape[1])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        kind = packing if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(
            names.get_name(name, try_suffixes=(".weight",)),
            gguf.quantize(weights, kind),
            raw_dtype=kind,
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _tensors(path):
    """Each tensor as float32. NumPy has no bfloat16, and torch takes seconds to import."""
    for name, tensor in gguf.utility.SafetensorsLocal(Path(path)).tensors.items():
        assert tensor.dtype == "BF16", f"{name} is {tensor.dtype}"
        high_halves = tensor.mmap_bytes().view(np.uint16).astype(np.uint32)
        yield name, (high_halves << 16).view(np.float32).reshape(tensor.shape)


def _add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_tokenizer(writer, config, tokenizer, splitting):
    added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    vocabulary = tokenizer["model"]["vocab"] | added
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitting)
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in added else gguf.TokenType.NORMAL for token in tokens]
    )
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
