"""The settings that name the models and scorers."""

from typing import Any

from pydantic import Field, SecretStr, field_validator

from coficot.backends.prices import Prices
from coficot.backends.remote import ServerSettings
from coficot.config import SettingsGroup
from coficot.method.prompts import Prompts

BUILT_IN_SCORERS = ("auto", "none", "self", "confidence", "probe", "rollouts")
VERIFIERS = ("self", "rollouts")
"""The scorers that call a language model: the `judge` if there is one."""


class OtherModel(ServerSettings, Prices):
    """A second language model. With no `base_url` of its own, it runs where the first one does."""

    model: str | None = None
    base_url: str | None = Field(default=None, repr=False)
    api_key: SecretStr | None = None

    def server(self, first: ServerSettings) -> ServerSettings:
        """The first model's key and headers go to its own address, and nowhere else."""
        inherited = {"concurrency", "timeout", "retries", "patience"}
        if self.base_url in (None, first.base_url):
            inherited |= {"base_url", "api_key", "headers"}
            inherited |= {"requests_per_minute", "tokens_per_minute"}
        values = {
            name: getattr(first if name in inherited - self.model_fields_set else self, name)
            for name in ServerSettings.model_fields
        }
        return ServerSettings(**values)


class PanelMember(OtherModel):
    """What it leaves unset is as for the whole panel. Its `model` is by default its name."""

    weight: float = Field(default=1.0, gt=0, le=1000)
    system_prompt: str | None = None
    prompts: Prompts | None = None
    temperature: float | None = Field(default=None, ge=0, le=5)
    top_p: float | None = Field(default=None, gt=0, le=1)
    max_tokens: int | None = Field(default=None, ge=1)

    def server(self, first: ServerSettings) -> ServerSettings:
        if self.base_url not in (None, first.base_url):
            return super().server(first)
        own = self.model_fields_set & ServerSettings.model_fields.keys() - {"base_url"}
        return first.model_copy(update={name: getattr(self, name) for name in own})

    def prices(self, first: Prices) -> Prices:
        """Another server's model does not get the first one's prices."""
        if self.price_input is None and self.base_url is None:
            return first
        return Prices(**self.model_dump(include=set(Prices.model_fields)))


class SameModel(PanelMember):
    """A member of a built-in panel: the main model, asked in another way."""

    rotation: int = 0
    """By how many places a multiple choice's options are rotated."""


class ModelSettings(SettingsGroup):
    """The language models and the scorers."""

    model: str | None = None
    """The server's name for the model, or in process a Hugging Face id or a folder. The
    default in process is `HuggingFaceTB/SmolLM3-3B`."""
    orm: str = "auto"
    """[Scores](method.md#scorers) chains: a reward model, your code, `self`, `confidence`, `probe`
    or `none`."""
    prm: str = "auto"
    """Scores steps, with the same choices as `orm`, and `rollouts`."""
    extract: str | None = None
    """Your function that finds a chain's answer."""
    probe: str | None = None
    """A file from `coficot calibrate`, which also names its model."""
    judge: OtherModel | None = None
    """The model behind `self` and `rollouts`: a name or a table."""
    escalate: OtherModel | None = None
    """A stronger model that takes the unsettled questions, given like `judge`."""
    members: dict[str, PanelMember] = Field(default_factory=dict)
    """[Members'](panels.md#members) own settings. With no `panel`, all answer."""

    @field_validator("judge", "escalate", mode="before")
    @classmethod
    def _name_alone(cls, value: Any) -> Any:
        return {"model": value} if isinstance(value, str) else value

    @field_validator("members", mode="before")
    @classmethod
    def _no_name_split_at_a_dot(cls, members: Any) -> Any:
        for name, own in members.items() if isinstance(members, dict) else ():
            for key, value in own.items() if isinstance(own, dict) else ():
                if isinstance(value, dict) and key not in PanelMember.model_fields:
                    raise ValueError(f'quote a name with a dot, as in [members."{name}.{key}"]')
        return members

    @field_validator("model", "orm", "prm", "probe")
    @classmethod
    def _not_blank(cls, name: str | None) -> str | None:
        if name is not None and not name.strip():
            raise ValueError("the name is empty")
        return name and name.strip()

    @field_validator("orm", "prm")
    @classmethod
    def _built_in_any_case(cls, name: str) -> str:
        return name.lower() if name.lower() in BUILT_IN_SCORERS else name

    @field_validator("orm")
    @classmethod
    def _scores_chains(cls, name: str) -> str:
        if name == "rollouts":
            raise ValueError("`rollouts` only finds a chain's wrong step; give it as `prm`")
        return name

    def names_reward_model(self, role: str) -> bool:
        return getattr(self, role) not in BUILT_IN_SCORERS
