"""The settings that a calibrated config repeats beside the fitted ones. Never an API key."""

from collections.abc import Mapping
from typing import Any

from coficot.backends.remote import ServerSettings
from coficot.errors import InputError
from coficot.evaluation.calibration.labelled_questions import CalibrationData
from coficot.solver import Settings
from coficot.solver.built_in_panels import BUILT_IN_MEMBERS
from coficot.solver.config_file import layered

_SAMPLING = {
    *("temperature", "top_p", "max_tokens", "system_prompt", "prompts", "kind", "answer_pattern"),
}
_SECRET = {"api_key", "headers", "reward_api_key"}
_THIS_RUN_ONLY = {"strategy", "k", "seed", "base_url", "score_map", "confidence_map"}


def carried_settings(data: CalibrationData, given: Mapping[str, Any]) -> dict[str, Any]:
    own, sampled = user_settings(given), sampling_settings(data)
    if not data.panel:
        return own | sampled
    # A run names one model and one server, which under a panel are only its first member's.
    first = next(iter(data.panel))
    if "base_url" in own.get("members", {}).get(first, {}):
        sampled["base_url"] = ServerSettings(base_url=given.get("base_url")).model_dump(
            mode="json"
        )["base_url"]
    of_first = {*data.manifest.model.settings, *(() if first in BUILT_IN_MEMBERS else ["model"])}
    kept = {name: v for name, v in sampled.items() if name not in of_first and v is not None}
    members = {
        name: m.model_dump(mode="json", exclude_unset=True) for name, m in data.panel.items()
    }
    return layered({"panel": [*members], "members": members}, own | kept)


def sampling_settings(data: CalibrationData) -> dict[str, Any]:
    """The model and sampling settings behind the chains, where they differ from the defaults."""
    model, names = data.manifest.model, {*_SAMPLING, "score_map"}
    return {
        "model": model.model,
        **({"base_url": model.server, **model.settings} if model.server else {}),
        **data.method.model_dump(mode="json", include=names, exclude_defaults=True),
    }


def user_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """The user's other settings, since a command takes only one config."""
    settings = Settings.of({name: v for name, v in given.items() if name not in _THIS_RUN_ONLY})
    groups = (
        settings.models,
        settings.method,
        settings.strategy_settings,
        settings.budget,
        settings.prices,
    )
    kept: dict[str, Any] = {}
    for group in (*groups, settings.server, settings.local, settings.rewards):
        own = group.model_dump(mode="json", exclude_unset=True, exclude_none=True)
        kept |= {name: value for name, value in own.items() if name in settings.given}
    return _without_secrets(kept) | {name: code.name for name, code in settings.code.items()}


def check_agreement(data: CalibrationData, given: Mapping[str, Any]) -> None:
    """Refuse sampling settings that differ from those that the run's chains were drawn with."""
    asked = Settings.of({name: v for name, v in given.items() if name != "strategy"})
    ours = data.method
    names = sorted(given.keys() & {*_SAMPLING, "k"})
    differing = [name for name in names if getattr(asked.method, name) != getattr(ours, name)]
    if asked.models.model not in (None, data.manifest.model.model):
        differing.insert(0, "model")
    if differing:
        raise InputError(
            f"The run in {data.directory} was sampled with another `{differing[0]}`; leave "
            "that setting out, or calibrate on a data set."
        )


def _without_secrets(table: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _without_secrets(value) if isinstance(value, Mapping) else value
        for name, value in table.items()
        if name not in _SECRET and value is not None
    }
