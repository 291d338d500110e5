"""llama.cpp's part of engine.py. Sequences run in one batch, and share their prompt's cache."""

import os

import llama_cpp as llama
from engine_meter import measured, median, serve

ROWS_AT_ONCE = 32
MOST_SEQUENCES = 41


def decode(context, entries):
    """Each entry is a token, its position, its sequences and whether its logits are wanted."""
    batch = llama.llama_batch_init(len(entries), 0, max(len(entry[2]) for entry in entries))
    batch.n_tokens = len(entries)
    for i, (token, position, sequences, wanted) in enumerate(entries):
        batch.token[i], batch.pos[i], batch.logits[i] = token, position, wanted
        batch.n_seq_id[i] = len(sequences)
        for j, sequence in enumerate(sequences):
            batch.seq_id[i][j] = sequence
    if status := llama.llama_decode(context, batch):
        raise RuntimeError(f"llama_decode returned {status}")
    llama.llama_batch_free(batch)


def sample(context, vocabulary, job, wave):
    sampler = llama.llama_sampler_chain_init(llama.llama_sampler_chain_default_params())
    llama.llama_sampler_chain_add(sampler, llama.llama_sampler_init_temp(job["temperature"]))
    llama.llama_sampler_chain_add(sampler, llama.llama_sampler_init_dist(0))
    prompt = job["prompt"]
    chains, last = range(wave["chains"]), len(prompt) - 1
    decode(context, [(token, i, chains, i == last) for i, token in enumerate(prompt)])
    logits_of, written = dict.fromkeys(chains, last), 0
    for step in range(1, wave["max_tokens"] + 1):
        drawn = {c: llama.llama_sampler_sample(sampler, context, i) for c, i in logits_of.items()}
        written += len(drawn)
        live = {c: t for c, t in drawn.items() if not llama.llama_vocab_is_eog(vocabulary, t)}
        if not live or step == wave["max_tokens"]:
            break
        decode(context, [(token, last + step, [chain], True) for chain, token in live.items()])
        logits_of = {chain: i for i, chain in enumerate(live)}
    llama.llama_sampler_free(sampler)
    return written


def label(context, job):
    """It is given the labels that coficot chose, so that it pays nothing for a grammar."""
    rows, shared, memory = job["labelled"], job["shared"], llama.llama_get_memory(context)
    greedy = llama.llama_sampler_init_greedy()
    decode(context, [(token, i, [0], False) for i, token in enumerate(rows[0][0][:shared])])
    for first in range(0, len(rows), ROWS_AT_ONCE):
        own = dict(enumerate(rows[first : first + ROWS_AT_ONCE], start=1))
        for sequence in own:
            llama.llama_memory_seq_cp(memory, 0, sequence, -1, -1)
        entries = [
            (prompt[i], i, [sequence], i == len(prompt) - 1)
            for sequence, (prompt, _) in own.items()
            for i in range(shared, len(prompt))
        ]
        step = 0
        while entries:
            decode(context, entries)
            for index in (index for index, entry in enumerate(entries) if entry[3]):
                llama.llama_sampler_sample(greedy, context, index)
            entries = [
                (written[step], len(prompt) + step, [sequence], True)
                for sequence, (prompt, written) in own.items()
                if step + 1 < len(written)
            ]
            step += 1
        for sequence in own:
            llama.llama_memory_seq_rm(memory, sequence, -1, -1)
    return len(rows)


def work(job):
    llama.llama_backend_init()
    model = llama.llama_model_load_from_file(
        job["gguf"].encode(), llama.llama_model_default_params()
    )
    vocabulary = llama.llama_model_get_vocab(model)
    settings = llama.llama_context_default_params()
    longest = max(wave["chains"] * wave["max_tokens"] for wave in job["waves"].values())
    settings.n_ctx = settings.n_batch = max(4096, len(job["prompt"]) + longest)
    settings.n_seq_max = MOST_SEQUENCES
    settings.kv_unified = True
    threads = int(os.environ.get("OMP_NUM_THREADS") or len(os.sched_getaffinity(0)))
    settings.n_threads = settings.n_threads_batch = threads
    context = llama.llama_init_from_model(model, settings)
    decode(context, [(1, 0, [0], True)])  # Pages the weights in.

    def timed(function, *arguments):
        llama.llama_synchronize(context)
        llama.llama_memory_clear(llama.llama_get_memory(context), True)
        with measured() as row:
            row["count"] = function(context, *arguments)
        return row

    works = {
        name: median([timed(sample, vocabulary, job, wave) for _ in range(wave["repeats"])])
        for name, wave in job["waves"].items()
    }
    works[f"{len(job['labelled'])} rows"] = timed(label, job)
    return {"works": works, "version": llama.__version__}


if __name__ == "__main__":
    serve(work)
