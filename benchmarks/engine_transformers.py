"""transformers' part of engine.py: its start, and the KL divergence from its bfloat16 model."""

from unittest.mock import patch

import torch
from engine_meter import ready, serve
from transformers import AutoModelForCausalLM, AutoTokenizer


def summed_in_float32(layer, x):
    """As bfloat16 kernels do. Where the CPU has none, this is much faster than torch's own."""
    bias = None if layer.bias is None else layer.bias.float()
    return torch.nn.functional.linear(x.float(), layer.weight.float(), bias).to(x.dtype)


@patch.object(torch.nn.Linear, "forward", summed_in_float32)
def divergence(model, chains):
    terms = []
    for tokens, ours in chains:
        logits = model(torch.tensor([tokens]), logits_to_keep=len(ours)).logits[0]
        reference = logits.float().log_softmax(-1)
        terms += (reference.exp() * (reference - ours)).sum(-1).tolist()
    return {"mean": sum(terms) / len(terms), "tokens": len(terms)} if terms else None


@torch.inference_mode()
def work(job):
    source = {"pretrained_model_name_or_path": job["model"], "revision": job["revision"]}
    model = AutoModelForCausalLM.from_pretrained(**source, dtype="bfloat16")
    if job.get("only") == "start":
        model(AutoTokenizer.from_pretrained(**source)("Hi", return_tensors="pt").input_ids)
        return ready()
    return {"kl": divergence(model, torch.load(job["logprobs_file"]))}


if __name__ == "__main__":
    serve(work)
