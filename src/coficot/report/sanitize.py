"""Replaces control characters, with which untrusted text could take over a terminal or a page."""

import re

_LINE_END = re.compile(r"\r\n?|[\x0b\x0c\x85]")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f]")
_DIRECTION = re.compile(r"[\u202a-\u202e\u2066-\u2069]")
_CLOSING = {"\u202a": "\u202c", "\u202b": "\u202c", **dict.fromkeys("\u2066\u2067\u2068", "\u2069")}


def sanitize(text: str) -> str:
    """Direction marks stay, but end with the text. Those that reverse letters are dropped."""
    open_marks: list[str] = []

    def kept(mark: re.Match[str]) -> str:
        if closing := _CLOSING.get(mark[0]):
            open_marks.append(closing)
            return mark[0]
        return open_marks.pop() if open_marks[-1:] == [mark[0]] else ""

    text = _DIRECTION.sub(kept, _CONTROL.sub("\ufffd", _LINE_END.sub("\n", text)))
    return text + "".join(reversed(open_marks))
