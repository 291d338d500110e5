"""Sending keys to the server, and keeping them out of everything else."""

import json
import os
import re
from base64 import b64encode
from urllib.parse import quote, unquote, unquote_plus

from coficot.backends.remote.settings import Address, ServerSettings

_LONG_SECRET = 8
_WORD = re.compile(r"[\w-]{4,}")
_ACCOUNT_VARIABLES = {"Openai-Organization": "OPENAI_ORG_ID", "Openai-Project": "OPENAI_PROJECT_ID"}
"""As OpenAI's SDK reads them: they say which account a key's calls are billed to."""


class Credentials:
    def __init__(self, settings: ServerSettings, address: Address) -> None:
        account = {name: os.environ.get(source) for name, source in _ACCOUNT_VARIABLES.items()}
        self.headers = {name: value.strip() for name, value in account.items() if value}
        secrets = []
        if key := settings.api_key:
            self.headers["Authorization"] = f"Bearer {key.get_secret_value()}"
        if address.login:
            user, _, password = map(unquote, address.login.partition(":"))
            token = b64encode(f"{user}:{password}".encode()).decode()
            self.headers["Authorization"] = f"Basic {token}"
            secrets.append(password or user)
        for name, value in settings.headers.items():
            self.headers[name.title()] = value.get_secret_value()

        for text in self.headers.values():
            secrets += [text, text.rpartition(" ")[2]]
        for text in address.path_secrets:
            secrets += [text, unquote(text)]
        for pair in address.query.split("&"):
            text = pair.split("=", 1)[-1]
            secrets += [text, unquote_plus(text)]
        spellings = {
            spelling
            for secret in filter(None, secrets)
            for spelling in (secret, quote(secret, safe=""), json.dumps(secret)[1:-1])
        }
        self._long = [spelling for spelling in spellings if len(spelling) >= _LONG_SECRET]
        # A short value such as "1" is hidden only where it stands alone.
        self._patterns = [
            re.compile(re.escape(s) if len(s) >= _LONG_SECRET else rf"(?<!\w){re.escape(s)}(?!\w)")
            for s in sorted(spellings, key=len, reverse=True)
        ]

    def scrub(self, text: str) -> str:
        for pattern in self._patterns:
            text = pattern.sub("***", text)
        return _WORD.sub(self._hide_if_part_of_key, text) if self._long else text

    def _hide_if_part_of_key(self, match: re.Match[str]) -> str:
        """Servers quote a key's two ends, as in `sk-ab12…wxyz`."""
        word = match[0]
        at_an_end = any(key.startswith(word) or key.endswith(word) for key in self._long)
        within = len(word) >= _LONG_SECRET and any(word in key for key in self._long)
        return "***" if at_an_end or within else word
