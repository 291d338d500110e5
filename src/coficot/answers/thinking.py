"""A reasoning model's private thoughts, which never supply the answer."""

import re

_NAME = r"(?:\w{1,12}:)?(?:think|thinking|thought)"
# The look-ahead is only for speed: every chain is searched from end to end.
_TAG = re.compile(
    rf"""(?=[<\[◁]) (?:
        (?P<open> <{_NAME}> | \[THINK\] | ◁think▷ | <\|(?:begin_of_thought|start_thinking)\|>
          | (?:<\|start\|>assistant)? <\|channel\|>(?:analysis|commentary)  # gpt-oss
          | <\|channel>thought | <unused94> )  # Gemma
      | </{_NAME}> | \[/THINK\] | ◁/think▷ | <\|(?:end_of_thought|begin_of_solution|end_thinking)\|>
      | <\|channel\|>final [^<]{{0,20}} (?:<\|constrain\|>\w+)? <\|message\|>
      | <channel\|> | <unused95> )""",
    re.IGNORECASE | re.VERBOSE,
)
# What is left of gpt-oss's channels where a server drops special tokens.
_BARE_OPENING, _BARE_CLOSING = re.compile(r"\s*(?:assistant)?analysis(?![a-z ])"), "assistantfinal"
_DATA = re.compile(
    r"""(?<=[{\[,:]) \s*+ "(?:[^"\\]|\\.)*+" (?=\s*[,:}\]])  # A string of JSON.
      | ```\w*+\r?\n (?:(?!```\w*+\r?$).)*+ ```(?!\w)  # A fenced block.""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)


def masked(text: str) -> str:
    """As long as `text`, with JSON's strings and fenced code blanked: a marker there is data."""
    return _DATA.sub(lambda data: "_" * len(data[0]), text)


def is_unfinished_thinking(text: str) -> bool:
    """For a text that was cut off, whose thinking opens with a mere word."""
    return bool(_BARE_OPENING.match(text)) or text.startswith("thought\n")


def after_reasoning(text: str) -> str:
    """What follows a `<reasoning>` block. Prompts ask for these, so `visible` keeps them."""
    rest = text.rpartition("</reasoning>")[2]
    return rest if rest.strip() else text.replace("</reasoning>", "\n")


def visible(text: str) -> str:
    """The text without thinking blocks; the very same text where it has none.

    A block left open runs to the end. A closing tag with no opening one hides all that precedes
    it, because many chat templates put the opening tag in the prompt.
    """
    if _BARE_CLOSING in text and (_BARE_OPENING.match(text) or text.startswith(_BARE_CLOSING)):
        return text.rpartition(_BARE_CLOSING)[2].lstrip()
    if ("<" not in text and "[" not in text and "◁" not in text) or not _TAG.search(text):
        return text
    kept: list[str] = []
    start, thinking = 0, False
    for tag in _TAG.finditer(masked(text)):
        if not thinking:
            kept.append(text[start : tag.start()])
            if not tag["open"]:
                kept.clear()
        start, thinking = tag.end(), bool(tag["open"])
    if start == 0:
        return text
    if not thinking:
        kept.append(text[start:])
    return "".join(kept).lstrip().removesuffix("<|return|>")


def thoughts(text: str) -> str:
    """What `visible` leaves out, without its tags."""
    shown = visible(text)
    hidden = "".join(text.rsplit(shown, 1)) if shown else text
    return _TAG.sub("", hidden).strip()
