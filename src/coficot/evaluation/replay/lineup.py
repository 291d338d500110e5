"""A user's settings as what a pool can play back."""

from typing import cast, get_args

from coficot.batch.jobs import Strategies, variants_of
from coficot.errors import InputError
from coficot.evaluation.replay.playback import Playback, Scores
from coficot.solver import Settings


def playbacks_of(
    shared: Settings, strategies: Strategies, prompt_tokens: int | None
) -> dict[str, Playback]:
    # Whichever scorer a config names, the pool's scores are all that there is of it.
    orm = shared.models.orm
    scores = cast(Scores, orm) if orm in get_args(Scores) else "auto"
    playbacks = {}
    for variant in variants_of(shared, strategies, seeds=1):
        settings = shared.override(variant.changes)
        if budgets := sorted(settings.budget.model_dump(exclude_none=True)):
            raise InputError(
                f"`{budgets[0]}` cannot be replayed, because a pool records no calls; "
                f"unset it (--set {budgets[0]}=), and limit the samples with --k."
            )
        price = settings.prices.prompt_price
        playbacks[variant.label] = Playback(settings.method, scores, prompt_tokens, price)
    return playbacks
