"""Combinations of the flat settings, and what a solver does under each."""

import hashlib
import json
from dataclasses import asdict

from coficot import Solver
from tests.release import standins

QUESTIONS = (4, 5, 6, 7, 9)
USAGE = ("prompt_tokens", "completion_tokens", "calls", "waves")

# "orm" and "prm" stand for the scorer functions, and "server" for a second model.
SCORED = {"orm": "orm", "prm": "prm"}
PAPER = {"strategy": "paper", "k": 8, **SCORED}
AT_ODDS = {**PAPER, "step_cuts": [1, 2], "delta": 0.1}
ADAPTIVE = {"strategy": "adaptive", "k": 12}
PRICES = {"price_input": 1, "price_output": 4}

CASES = {
    "adaptive": {},
    "adaptive, orm": {"orm": "orm"},
    "adaptive, prm": {**ADAPTIVE, "prm": "prm"},
    "adaptive, orm and prm": {**ADAPTIVE, **SCORED},
    "adaptive, self_verify": {**ADAPTIVE, "self_verify": True},
    "adaptive, repair_by_default": {**ADAPTIVE, "self_verify": True, "repair_by_default": True},
    "adaptive, score_agreement": {"orm": "orm", "score_agreement": True},
    "adaptive, effort low": {"effort": "low"},
    "adaptive, effort 300": {"effort": 300},
    "adaptive, prices": {"price_input": 4, "price_output": 1},
    "adaptive, stopping never": {**ADAPTIVE, **SCORED, "stopping": "never"},
    "adaptive, triage off": {**ADAPTIVE, **SCORED, "triage": False},
    "adaptive, maps": {"orm": "orm", "score_map": [2, 0.5], "confidence_map": [0.5, -0.2]},
    "adaptive, escalate": {**ADAPTIVE, "escalate": "server"},
    "adaptive, budget_calls": {"budget_calls": 5},
    "cot": {"strategy": "cot", "k": 8},
    "vote": {"strategy": "vote", "k": 8, **SCORED},
    "vote, sampling": {"strategy": "vote", "k": 4, "seed": 3, "temperature": 1, "top_p": 0.5},
    "vote, prompts": {
        "strategy": "vote",
        "k": 4,
        "system_prompt": "Be brief.",
        "prompts": {"solve": "Work out: {question} End with {form}."},
    },
    "vote, truncated": {"strategy": "vote", "k": 4, "max_tokens": 12},
    "vote, answer_pattern": {"strategy": "vote", "k": 4, "answer_pattern": r"way (\d)"},
    "vote, stopping beta": {"strategy": "vote", "stopping": "beta", "beta_confidence": 0.99},
    "vote, stopping settled": {"strategy": "vote", "stopping": "settled", "k": 20},
    "vote, triage on": {"strategy": "vote", "k": 8, "triage": True, **SCORED},
    "vote, refine repair": {"strategy": "vote", "k": 6, "refine": "repair", **SCORED},
    "vote, escalate_k": {
        "strategy": "vote",
        "k": 5,
        "escalate": "server",
        "escalate_k": 3,
        "settled_confidence": 0.95,
    },
    "vote, budget_tokens": {"strategy": "vote", "budget_tokens": 900},
    "vote, budget_money": {"strategy": "vote", "budget_money": 0.002, **PRICES},
    "weighted-vote": {"strategy": "weighted-vote", "k": 8, **SCORED},
    "weighted-vote, self": {"strategy": "weighted-vote", "k": 8},
    "weighted-vote, prm": {"strategy": "weighted-vote", "k": 8, "orm": "none", "prm": "prm"},
    "weighted-vote, stopping doubling": {
        "strategy": "weighted-vote",
        "stopping": "doubling",
        **SCORED,
    },
    "best-of-k": {"strategy": "best-of-k", "k": 8, **SCORED},
    "self-refine": {"strategy": "self-refine"},
    "self-refine-vote": {"strategy": "self-refine-vote", "k": 5},
    "beta": {"strategy": "beta"},
    "esc": {"strategy": "esc"},
    "esc, window 3": {"strategy": "esc", "esc_window": 3},
    "doubling": {"strategy": "doubling"},
    "doubling, agreement 0.5": {"strategy": "doubling", "doubling_agreement": 0.5},
    "resample": {**PAPER, "strategy": "resample"},
    "paper": PAPER,
    "paper, self": {"strategy": "paper", "k": 8},
    "paper, no scorer": {"strategy": "paper", "k": 8, "self_verify": False},
    "paper, judge": {"strategy": "paper", "k": 5, "judge": "server"},
    "paper, stopping settled": {**PAPER, "stopping": "settled"},
    "paper, stopping esc": {**PAPER, "stopping": "esc", "esc_window": 4},
    "paper, stopping beta": {**PAPER, "stopping": "beta"},
    "paper, triage off": {**PAPER, "triage": False},
    "paper, metric_weights": {**PAPER, "metric_weights": [2, 1, 0]},
    "paper, pessimistic": {**PAPER, "synthesis": "pessimistic"},
    "paper, metrics at odds": AT_ODDS,
    "paper, democratic": {**AT_ODDS, "synthesis": "democratic"},
    "paper, optimistic": {**PAPER, "synthesis": "optimistic"},
    "paper, cuts": {**PAPER, "label_cuts": [1.2, 1.9], "step_cuts": [2, 5], "delta": 0.2},
    "paper, entropy": {**PAPER, "entropy_unit": "bits", "alpha": 3, "confidence_cuts": [0.4, 0.8]},
    "paper, trust_consensus": {**PAPER, "trust_consensus": True, "exit_on_agreement": True},
    "paper, rounds": {**PAPER, "medium_rounds": 1, "hard_rounds": 0},
    "paper, refine continue": {**PAPER, "refine": "continue"},
    "paper, refine cut": {**PAPER, "refine": "cut"},
    "paper, refine rewrite": {**PAPER, "refine": "rewrite"},
    "paper, refine none": {**PAPER, "refine": "none"},
    "paper, merge better": {**PAPER, "merge": "better"},
    "paper, merge newer": {**PAPER, "merge": "newer"},
    "paper, selection count": {**PAPER, "selection": "count"},
    "paper, selection best": {**PAPER, "selection": "best"},
    "paper, step_threshold": {**PAPER, "flagging": "threshold", "step_threshold": 0.2},
    "paper, flagging weakest": {**PAPER, "flagging": "weakest", "weakest_share": 0.3},
    "paper, step_feedback self": {**PAPER, "step_feedback": "self"},
    "paper, outcome_from steps": {**PAPER, "outcome_from": "steps"},
    "paper, step_aggregate product": {
        **PAPER,
        "outcome_from": "steps",
        "step_aggregate": "product",
    },
    "paper, step_aggregate mean": {**PAPER, "outcome_from": "steps", "step_aggregate": "mean"},
    "paper, step_aggregate last": {**PAPER, "outcome_from": "steps", "step_aggregate": "last"},
    "paper, max_repairs": {**PAPER, "max_repairs": 2},
    "paper, one_call_repair": {**PAPER, "one_call_repair": True},
    "paper, token limits": {
        "strategy": "paper",
        "k": 5,
        "max_tokens": 60,
        "step_tokens": 20,
        "verdict_tokens": 80,
    },
    "paper, escalate": {**PAPER, "escalate": "server", "settled_confidence": 0.99},
    "paper, budget_calls": {**PAPER, "budget_calls": 12},
    "paper, budget_tokens": {**PAPER, "budget_tokens": 2000},
}


def behaviour(case, number, server):
    """What a solver with the settings of `case` asks and answers."""
    parts = {
        "orm": standins.chain_score,
        "prm": standins.step_scores,
        "server": {"base_url": server.url},
    }
    settings = {
        name: parts.get(value, value) if name in ("orm", "prm", "judge", "escalate") else value
        for name, value in CASES[case].items()
    }
    generator = standins.Generator()
    with Solver(generator=generator, **settings) as solver:
        trace = solver.solve(standins.question(number))
    return {
        "answer": trace.answer,
        "stop": trace.stop,
        "label": trace.label,
        "confidence": trace.confidence,
        "unsettled": trace.unsettled,
        "escalated": trace.escalated,
        "rounds": [_round(one) for one in trace.rounds],
        "chains": _digest(_chain(chain) for chain in trace.chains),
        "requests": _digest(_request(request) for request in generator.requests),
        "usage": {
            role: [getattr(usage, name) for name in USAGE]
            for role, usage in trace.usage.roles.items()
        },
        "charged": [getattr(trace.charged, name) for name in USAGE],
    }


def _round(one):
    return {
        "label": one.triage and one.triage.label,
        "pool": " ".join(one.pool),
        "votes": [[vote.answer, len(vote.chains), round(vote.weight, 6)] for vote in one.votes],
    }


def _chain(chain):
    origin = chain.origin and [chain.origin.parent, chain.origin.kept, chain.origin.feedback]
    return [chain.id, chain.text, chain.score and round(chain.score, 6), origin]


def _request(request):
    sampling = asdict(request.sampling)
    temperature, top_p = float(sampling["temperature"] or 0), float(sampling["top_p"] or 1)
    prefill = request.prefill and [request.prefill.messages, request.prefill.text]
    limits = [sampling["max_tokens"], sampling["stop"]]
    return [request.role, request.messages, prefill, request.seed, temperature, top_p, *limits]


def _digest(items):
    """Order is left out: it is chance within a wave, and `usage` counts the waves."""
    lines = sorted(json.dumps(item, sort_keys=True) for item in items)
    return f"{len(lines)} {hashlib.sha256(''.join(lines).encode()).hexdigest()[:12]}"
