"""The named strategies, and the one place where flat settings become a strategy and its parts."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from coficot import strategies as parts
from coficot.answers.declared import AnswerType, Scale, Schema, SeveralLabels
from coficot.backends.prices import USUAL_PROMPT_PRICE, Prices
from coficot.method.consensus import Consensus
from coficot.method.consensus.fields import FieldConsensus
from coficot.method.consensus.pairs import BothOrders
from coficot.method.consensus.ratings import MeanRating
from coficot.method.panel import Member
from coficot.method.prompts import PromptBuilder
from coficot.method.refiners import Refiner
from coficot.method.strategies import Strategy, refine_unsettled
from coficot.method.voting import Aggregator, Merge
from coficot.records import Kind, Sampling, Task
from coficot.solver.method_settings import MethodSettings
from coficot.solver.model_settings import PanelMember

_SAMPLE_ONLY = {"triage": False, "refine": "none"}
_COUNT = {**_SAMPLE_ONLY, "selection": "count"}
_SELF_REFINE = {**_COUNT, "refine": "rewrite", "merge": "newer"}

DEFAULT_STRATEGY = "adaptive"

STRATEGIES: dict[str, dict[str, Any]] = {
    "adaptive": {
        "stopping": "settled",
        "trust_consensus": True,
        "exit_on_agreement": True,
        "one_call_repair": True,
        "max_repairs": 4,
        "merge": "better",
        "self_verify": False,
        "repair_by_default": False,
    },
    "paper": {},
    "resample": {"refine": "resample"},
    "cot": {**_COUNT, "k": 1},
    "vote": _COUNT,
    "weighted-vote": _SAMPLE_ONLY,
    "best-of-k": {**_SAMPLE_ONLY, "selection": "best"},
    "self-refine": {**_SELF_REFINE, "k": 1},
    "self-refine-vote": _SELF_REFINE,
    "beta": {**_COUNT, "stopping": "beta"},
    "esc": {**_COUNT, "stopping": "esc"},
    "doubling": {**_COUNT, "stopping": "doubling"},
}
_USERS_OWN = {"triage": False}
"""Both scorers are at hand, and cost nothing unless the strategy asks them."""

AGGREGATORS: dict[str, Aggregator] = {
    "weighted": parts.weighted_vote,
    "count": parts.majority_vote,
    "best": parts.best_chain,
}
_MERGES: dict[str, Merge] = {
    "top_k": parts.keep_top_k,
    "better": parts.keep_better,
    "newer": parts.keep_newer,
}


def with_preset(strategy: str, given: dict[str, Any]) -> dict[str, Any]:
    """The user's settings over the strategy's. A one-chain strategy keeps its k, so that one `k`
    can serve a whole comparison."""
    preset = STRATEGIES.get(strategy, _USERS_OWN)
    return {**preset, **given, "strategy": strategy, **({"k": 1} if "k" in preset else {})}


def build_strategy(method: MethodSettings) -> Strategy:
    sample, refine = _sampling_stage(method), _refining_stage(method)
    if sample and refine:
        return partial(refine_unsettled, sample=sample, refine=refine)
    return sample or refine or parts.vote


def build_prompts(
    method: MethodSettings,
    task: Task,
    kind: Kind,
    declared: AnswerType | None = None,
    direct: bool = False,
) -> PromptBuilder:
    defaults = Sampling(method.temperature, method.top_p, method.max_tokens)
    return PromptBuilder(
        task, kind, defaults, method.prompts, method.system_prompt, method.seed, declared, direct
    )


def build_members(
    panel: Mapping[str, PanelMember], shared: Prices, prompt_tokens: int
) -> list[Member]:
    """Cost is in money if any member has prices, and one with none is then free. Else in tokens."""
    prices = {name: member.prices(shared) for name, member in panel.items()}
    if all(own.price_output is None for own in prices.values()):
        prices = dict.fromkeys(panel, Prices(price_input=USUAL_PROMPT_PRICE, price_output=1))
    return [
        Member(
            name, panel[name].weight, own.price_output or 0, (own.price_input or 0) * prompt_tokens
        )
        for name, own in prices.items()
    ]


def build_consensus(
    method: MethodSettings, task: Task, declared: AnswerType | None, vote_on: Sequence[str] = ()
) -> Consensus:
    if declared and task.swapped:
        _, _, tie, *_ = (*declared.candidates, "tie")
        return BothOrders(tie)
    if isinstance(declared, Scale):
        return MeanRating(declared, method.settled_confidence)
    if isinstance(declared, Schema | SeveralLabels):
        merges = method.selection != "best"
        return FieldConsensus(declared, vote_on, method.settled_confidence, merges)
    return Consensus()


def build_classifier(method: MethodSettings) -> parts.DifficultyClassifier:
    return parts.DifficultyClassifier(
        alpha=method.alpha,
        entropy_unit=method.entropy_unit,
        confidence_cuts=method.confidence_cuts,
        delta=method.delta,
        step_cuts=method.step_cuts if "step_cuts" in method.model_fields_set else None,
        metric_weights=method.metric_weights,
        synthesis=method.synthesis,
        label_cuts=method.label_cuts,
        trust_consensus=method.trust_consensus,
        exit_on_agreement=method.exit_on_agreement,
        easy_confidence=method.settled_confidence if method.stopping == "settled" else 0.0,
    )


def _sampling_stage(method: MethodSettings) -> Strategy | None:
    in_waves = partial(parts.adaptive, score_agreement=bool(method.score_agreement))
    # The other two rules are defined by their waves, and so cannot race.
    stop_early = (
        partial(parts.race, spare=method.spare, **in_waves.keywords) if method.spare else in_waves
    )
    match method.stopping:
        case "settled":
            rule = parts.ExpectedGain(method.effort_in_samples, method.settled_confidence)
            return partial(stop_early, rule=rule)
        case "beta":
            return partial(stop_early, rule=parts.BetaPosterior(method.beta_confidence))
        case "doubling":
            return partial(in_waves, rule=parts.Doubling(method.doubling_agreement))
        case "esc":
            return partial(parts.esc, window=method.esc_window, **in_waves.keywords)
        case "never":
            return None


def _refining_stage(method: MethodSettings) -> Strategy | None:
    refine, merge = _refiner(method), _MERGES[method.merge]
    if method.triage:
        return partial(
            parts.paper,
            classifier=build_classifier(method),
            refine=refine,
            merge=merge,
            medium_rounds=method.medium_rounds,
            hard_rounds=method.hard_rounds,
        )
    if refine is None:
        return None
    return partial(parts.always_refine, refine=refine, merge=merge, rounds=method.hard_rounds)


def _refiner(method: MethodSettings) -> Refiner | None:
    weakest_share = method.weakest_share if method.flagging == "weakest" else None
    flagging = parts.Flagging(method.step_threshold, weakest_share, method.max_repairs)
    match method.refine:
        case "repair":
            return parts.Repair(flagging, method.one_call_repair, method.step_tokens)
        case "continue" | "cut":
            return parts.Continue(flagging, from_random_step=method.refine == "cut")
        case "resample":
            return parts.Resample(flagging)
        case "rewrite":
            return parts.Rewrite()
        case "none":
            return None
