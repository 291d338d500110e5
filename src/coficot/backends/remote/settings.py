"""A server's settings, and its address."""

import os
import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, SecretStr, field_serializer, field_validator

from coficot.config import SettingsGroup

CHAT_PATH = "/chat/completions"
RESERVED_FIELDS = frozenset(
    {"model", "messages", "n", "seed", "stream", "max_tokens", "max_completion_tokens"}
)
"""Votes and budgets depend on these fields of a request, so extra fields cannot replace them."""

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_LOCAL_HOST = re.compile(r"[^.]+|[\d.]+")
_VERSIONED = re.compile(r"/v\d+$")
_SHORTEST_KEY = 8
_PATH_WORDS = {"deployments", "inference", "compatible-mode", "endpoints", "projects", "locations"}


@dataclass(frozen=True, slots=True)
class Address:
    """A base URL, split into the API's root and the other parts that may hold a key."""

    roots: tuple[str, ...] = field(repr=False)
    """Where the API may be, likeliest first. Users often leave out `/v1`, and some servers do."""
    login: str = field(repr=False)
    """`user:password`, percent-encoded."""
    query: str = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> "Address":
        """Raises a `ValueError` that does not quote the URL."""
        try:
            parts = urlsplit(url if "://" in url else f"//{url}")
            host, _ = parts.hostname, parts.port
        except ValueError:
            host = None
        if not host or not re.fullmatch(r"[!-~]+", url):
            raise ValueError("this is not a URL such as http://localhost:8000/v1")
        scheme = parts.scheme or ("http" if _LOCAL_HOST.fullmatch(host) else None)
        if scheme not in ("http", "https"):
            raise ValueError("start the URL with http:// or https://")

        login, _, place = parts.netloc.rpartition("@")
        path = parts.path.rstrip("/")
        given = f"{scheme}://{place}{path}"
        if path.endswith(CHAT_PATH) or _VERSIONED.search(path):
            roots: tuple[str, ...] = (given.removesuffix(CHAT_PATH),)
        else:
            roots = (given, f"{given}/v1") if path else (f"{given}/v1", given)
        return cls(roots, login, parts.query)

    @property
    def path_secrets(self) -> list[str]:
        """Some gateways take a key as a part of the path."""
        return [part for part in self.roots[0].split("/")[3:] if _may_be_key(part)]


def shown(root: str) -> str:
    """A root without what may be a key."""
    parts = root.split("/")
    return "/".join([*parts[:3], *("***" if _may_be_key(part) else part for part in parts[3:])])


def _may_be_key(part: str) -> bool:
    return len(part) >= _SHORTEST_KEY and part not in _PATH_WORDS


class ServerSettings(SettingsGroup):
    """An OpenAI-compatible server."""

    base_url: str | None = Field(
        default_factory=lambda: os.environ.get("OPENAI_BASE_URL"), validate_default=True, repr=False
    )
    """Such as `http://localhost:8000/v1`. Defaults to `OPENAI_BASE_URL`; with neither, the model
    runs in process."""
    api_key: SecretStr | None = Field(
        default_factory=lambda: SecretStr(os.environ.get("OPENAI_API_KEY", "")),
        validate_default=True,
    )
    """Defaults to `OPENAI_API_KEY`. A local server needs none."""
    concurrency: int = Field(default=16, ge=1, le=4096)
    """The most requests in flight at once."""
    timeout: float = Field(default=600.0, gt=0)
    """Seconds that one request may take, not counting its wait for a turn."""
    retries: int = Field(default=4, ge=0, le=100)
    """Further attempts after a rate limit, a server error or a lost reply."""
    patience: float = Field(default=900.0, ge=0)
    """Seconds that a table or an evaluation waits for a server that is down or takes no calls.
    These waits use up no `retries`. With `retries = 0` there are none."""
    requests_per_minute: float | None = Field(default=None, gt=0)
    """Stay under this, to leave room for other work. The server's own limit is learned."""
    tokens_per_minute: float | None = Field(default=None, gt=0)
    """The same, for prompt and completion tokens."""
    reasoning_effort: str | None = None
    """For reasoning models, such as `low` or `high`."""
    extra_body: dict[str, JsonValue] = Field(default_factory=dict)
    """Further fields for every request, such as `top_k` or `chat_template_kwargs`."""
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    """Further HTTP headers. Their values are kept as secret as the key."""
    prefill: Literal["auto", "on", "off"] = "auto"
    """Whether a repair continues the assistant's own turn, or quotes the kept steps in a prompt.
    `auto` continues only on servers that are known to do it."""
    logprobs: bool = False
    """Ask for each token's log-probability."""

    @field_validator("base_url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url := (url or "").strip():
            Address.parse(url)
        return url or None

    @field_serializer("base_url", when_used="json-unless-none")
    def _hide_credentials(self, url: str) -> str:
        return shown(Address.parse(url).roots[0])

    @field_validator("api_key")
    @classmethod
    def _check_key(cls, key: SecretStr | None) -> SecretStr | None:
        return (_header_value(key) or None) if key else None

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        if not all(map(_HEADER_NAME.fullmatch, headers)):
            raise ValueError("a header's name is one word, such as X-Title")
        return {name: _header_value(value) for name, value in headers.items()}

    @field_validator("extra_body")
    @classmethod
    def _check_extra_body(cls, body: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if taken := sorted(RESERVED_FIELDS & body.keys()):
            raise ValueError(f"coficot sets {', '.join(taken)} itself, from its own settings")
        return body


def _header_value(secret: SecretStr) -> SecretStr:
    # The HTTP library would refuse a bad value too, but with an error that quotes it.
    value = secret.get_secret_value().strip()
    if not (value.isascii() and value.isprintable()):
        raise ValueError("a key or header holds only printable ASCII characters, on one line")
    return SecretStr(value)
