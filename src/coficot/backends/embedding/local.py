"""A sentence-transformers model on the CPU: its tokens' vectors, averaged."""

import asyncio
import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coficot.answers import ENGLISH, language_of
from coficot.errors import BackendError

ENGLISH_MODEL = "Xenova/all-MiniLM-L6-v2@751bff37182d3f1213fa05d7196b954e230abad9"
MULTILINGUAL_MODEL = (
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    "@e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
)
MOST_TOKENS = 256
BATCH_TOKENS = 1024
LEAST_FOREIGN = 0.1

Network = Callable[[NDArray[np.int64], NDArray[np.int64]], NDArray[np.float32]]
"""From a batch's token ids and mask to its tokens' vectors."""


def default_for(sample: Sequence[str]) -> str:
    """The English model is four times as small and twice as fast, so it serves where it can."""
    # A few words seldom show their language, so short rows are judged four at a time.
    passages = [" ".join(sample[at : at + 4]) for at in range(0, len(sample), 4)]
    foreign = sum(language_of(passage) is not ENGLISH for passage in passages)
    return MULTILINGUAL_MODEL if foreign > LEAST_FOREIGN * len(passages) else ENGLISH_MODEL


class LocalEmbedder:
    def __init__(self, name: str, threads: int | None = None) -> None:
        self._name, self._threads = name, threads

    async def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return await asyncio.to_thread(self._embed, texts)

    async def aclose(self) -> None:
        self.__dict__.pop("_loaded", None)

    def _embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        tokenizer, network = self._loaded
        tokens = [encoding.ids for encoding in tokenizer.encode_batch_fast(list(texts))]
        vectors: dict[int, NDArray[np.float32]] = {}
        for batch in _batches(tokens):
            ids = np.zeros((len(batch), len(tokens[batch[0]])), np.int64)
            mask = ids.copy()
            for place, index in enumerate(batch):
                ids[place, : len(tokens[index])] = tokens[index]
                mask[place, : len(tokens[index])] = 1
            sums = np.einsum("btd,bt->bd", network(ids, mask), mask.astype(np.float32))
            vectors |= dict(zip(batch, sums, strict=True))
        return np.array([vectors[index] for index in range(len(texts))])

    @cached_property
    def _loaded(self) -> tuple[Any, Network]:
        from tokenizers import Tokenizer

        from coficot.backends.embedding.bert import Bert

        try:
            tokenizer = Tokenizer.from_file(str(self._file("tokenizer.json")))
            tokenizer.no_padding()
            tokenizer.enable_truncation(MOST_TOKENS)
            if self._name != MULTILINGUAL_MODEL:
                return tokenizer, _onnx(self._file("onnx/model.onnx"), self._threads)
            return tokenizer, Bert(self._file("model.safetensors"))
        except Exception as error:  # The three libraries' errors have no other common class.
            reason = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
            raise BackendError(
                f"The embedder {self._name.partition('@')[0]} cannot be loaded ({reason:.200}); "
                "set `embedder` to a folder or a Hub model with tokenizer.json and "
                "onnx/model.onnx, or to server:MODEL."
            ) from error

    def _file(self, path: str) -> Path:
        from huggingface_hub import hf_hub_download

        if (folder := Path(self._name).expanduser()).is_dir():
            return folder / path
        model, _, revision = self._name.partition("@")
        return Path(hf_hub_download(model, path, revision=revision or None))


def _onnx(file: Path, threads: int | None) -> Network:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Left alone, it starts a thread for each of the host's cores, even in a small container.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
    options.intra_op_num_threads = threads or cores
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])

    def run(ids: NDArray[np.int64], mask: NDArray[np.int64]) -> NDArray[np.float32]:
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        wanted = {own.name: inputs[own.name] for own in session.get_inputs()}
        return np.asarray(session.run(None, wanted)[0])

    return run


def _batches(tokens: Sequence[Sequence[int]]) -> Iterator[list[int]]:
    """Of like lengths, the longest first, so that little is padding."""
    order = sorted(range(len(tokens)), key=lambda index: -len(tokens[index]))
    while order:
        size = BATCH_TOKENS // max(len(tokens[order[0]]), 1)
        yield order[:size]
        del order[:size]
