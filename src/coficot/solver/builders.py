"""A question's prompts, panel and way of reaching a consensus, from its settings."""

from collections.abc import Mapping, Sequence

from coficot.answers.declared import AnswerType, Scale, Schema, SeveralLabels
from coficot.backends.prices import USUAL_PROMPT_PRICE, Prices
from coficot.method.consensus import Consensus
from coficot.method.consensus.fields import FieldConsensus
from coficot.method.consensus.pairs import BothOrders
from coficot.method.consensus.ratings import MeanRating
from coficot.method.panel import Member
from coficot.method.prompts import PromptBuilder
from coficot.records import Kind, Sampling, Task
from coficot.solver.method_settings import MethodSettings
from coficot.solver.model_settings import PanelMember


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
