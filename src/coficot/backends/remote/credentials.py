"""Sending keys to the server, and keeping them out of everything else."""

import json
import logging
import os
import re
from base64 import b64encode
from urllib.parse import quote, unquote, unquote_plus

from coficot.backends.remote.settings import Address, ServerSettings

_LONG_SECRET = 8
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
        for pair in address.query.split("&"):
            text = pair.split("=", 1)[-1]
            secrets += [text, unquote_plus(text)]
        spellings = {
            spelling
            for secret in filter(None, secrets)
            for spelling in (secret, quote(secret, safe=""), json.dumps(secret)[1:-1])
        }
        # A short value such as "1" is hidden only where it stands alone.
        self._patterns = [
            re.compile(re.escape(s) if len(s) >= _LONG_SECRET else rf"(?<!\w){re.escape(s)}(?!\w)")
            for s in sorted(spellings, key=len, reverse=True)
        ]

    def scrub(self, text: str) -> str:
        for pattern in self._patterns:
            text = pattern.sub("***", text)
        return text

    def filter(self, record: logging.LogRecord) -> bool:
        """A logging filter, because the HTTP library logs each URL with its query."""
        record.msg, record.args = self.scrub(record.getMessage()), None
        return True
