"""Trained reward models, in process or behind a server. Nothing heavy is imported until `open`."""

from coficot.backends.local import LocalSettings
from coficot.backends.remote import ServerSettings
from coficot.backends.rewards.checkpoint import RewardModelSpec
from coficot.backends.rewards.local_runner import LocalRunner
from coficot.backends.rewards.remote_runner import RemoteRunner, RewardClient
from coficot.backends.rewards.scorers import OutcomeModel, RewardRunner, StepModel
from coficot.backends.rewards.settings import RewardSettings, ServerKind

__all__ = ["OutcomeModel", "RewardSettings", "StepModel", "outcome_model", "step_model"]


def outcome_model(
    model_id: str, settings: RewardSettings, local: LocalSettings, server: ServerSettings
) -> OutcomeModel:
    """An outcome reward model, by its name on the Hugging Face Hub or its folder."""
    source = RewardModelSpec(model_id, "orm", settings.orm_format, local.trust_remote_code)
    runner = _runner(settings.orm_url, settings.orm_server, settings, local, server)
    return OutcomeModel(source, runner)


def step_model(
    model_id: str, settings: RewardSettings, local: LocalSettings, server: ServerSettings
) -> StepModel:
    """A process reward model, by its name on the Hugging Face Hub or its folder."""
    source = RewardModelSpec(model_id, "prm", settings.prm_format, local.trust_remote_code)
    return StepModel(source, _runner(settings.prm_url, None, settings, local, server))


def _runner(
    url: str | None,
    kind: ServerKind | None,
    settings: RewardSettings,
    local: LocalSettings,
    server: ServerSettings,
) -> RewardRunner:
    if url is not None:
        return RemoteRunner(RewardClient(url, settings.reward_api_key, server), kind)
    # `revision` names a commit of the generator, which no reward model has.
    device = settings.reward_device or local.device
    return LocalRunner(local.model_copy(update={"device": device, "revision": None}))
