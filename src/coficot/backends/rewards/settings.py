"""Where the reward models run, and how their input is written."""

from typing import Literal

from pydantic import SecretStr, field_validator

from coficot.backends.remote.settings import Address
from coficot.config import SettingsGroup

OutcomeFormat = Literal["internlm2", "sequence-classification"]
StepFormat = Literal["math-shepherd", "qwen-prm", "rlhflow", "skywork-o1", "token-classification"]
ServerKind = Literal["vllm", "sglang"]


class RewardSettings(SettingsGroup):
    """How the outcome reward model (`orm`) and the process reward model (`prm`) run."""

    orm_url: str | None = None
    """The vLLM or SGLang server that runs `orm`. Without it, the model runs in process."""
    prm_url: str | None = None
    """The vLLM server that runs `prm`. Without it, the model runs in process."""
    orm_server: ServerKind | None = None
    """What runs at `orm_url`, for when a gateway hides it."""
    orm_format: OutcomeFormat | None = None
    """The input format of `orm`, for when its name and config.json do not tell."""
    prm_format: StepFormat | None = None
    """The input format of `prm`, for when its name and config.json do not tell."""
    reward_api_key: SecretStr | None = None
    """The key for `orm_url` and `prm_url`. The generator's key is never sent to them."""
    reward_device: str | None = None
    """Where reward models run in process, if not on `device`."""

    @field_validator("orm_url", "prm_url")
    @classmethod
    def _server_root(cls, url: str | None) -> str | None:
        if url is None:
            return None
        address = Address.parse(url.strip())
        if address.login or address.query:
            raise ValueError("give the address alone, and the key as `reward_api_key`")
        # The scoring routes are not under /v1.
        return address.roots[0].removesuffix("/v1")

    @field_validator("reward_api_key")
    @classmethod
    def _check_key(cls, key: SecretStr | None) -> SecretStr | None:
        text = key.get_secret_value().strip() if key else ""
        if not (text.isascii() and text.isprintable()):
            raise ValueError("a key holds only printable ASCII characters, on one line")
        return key
