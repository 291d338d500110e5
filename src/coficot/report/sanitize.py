"""Replaces control characters, with which untrusted text could take over a terminal."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def sanitize(text: str) -> str:
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))
