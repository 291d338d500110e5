"""Where a chain says what its answer is: a box, "The answer is", `####` and the like."""

import re
from collections import deque
from dataclasses import dataclass

from coficot.answers.languages import in_any_language
from coficot.answers.markup import plain, symbols

MAX_ANSWER = 1_000
"""Characters. With `MAX_STATEMENTS`, it bounds all the work that follows one pass over a text."""
MAX_STATEMENTS = 12

_CUE = re.compile(
    r"""
    (?=ans|best|c[lo]|right|[\#<]|^)  # Only for speed: it spares most places the trials below.
    (?: \banswer (?:\ (?:to|for)\ (?:the|this|your)\ (?:\w{1,12}\ )?(?:question|problem|puzzle))?
        [*_]{0,3} (?:,?\ (?:therefore|then|thus),?)?
        (?:\ (?:is|are|would\ be|will\ be|should\ be|must\ be)\b | "?\ ?[:：=]
          | \ ?\([^()\n]{1,30}\)[*_]{0,3}:)
    | \b(?:correct|best|right|closest)\ (?:answer\ )?(?:option|choice)
        (?: [*_]{0,3} (?:\ is\b|:) | s [*_]{0,3} (?:\ are:?|:) (?=[\s*(]{1,6}(?-i:[A-Z])\b) )
    | ^[\#*\ ]{0,8} (?:final\ )?answer [*\ \r]{0,4} $
    | ^[*\ ]{0,4} (?:(?-i:A)(?=:[^\n]{0,200}+\s{0,20}\Z) | ans) :
    | (?<!\#) \#{4} (?=\ ?[^\n]{1,80}+\s{0,20}\Z | \ ?-?\$?[\d,./]{1,40}+[\ \r]{0,4}$)
    | <(?:final[_\ ])?answer> )
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_CUE_PARTS = ("answer", "ans:", "option", "choice", "####")
_OTHER_NOUN = re.compile(in_any_language("answer"))
_WORD_END = "(?![A-Za-zÀ-ӿ]{2}|(?-i:[a-zà-ӿ]))"  # A lone capital is the option in 答案是B.
# A noun for "answer", a few words such as "finale", and then a copula, a colon or the value.
# It is slow to compile, so that waits for the first reply that needs it.
_OTHER_CUE = rf"""(?ix) (?<![A-Za-zÀ-ӿ])
    (?:{in_any_language("answer").replace(" ", "[ ]")}) {_WORD_END}
    (?: (?:\ [^\s\d:.,]{{1,14}}){{0,3}}? [*_]{{0,3}} \s?
        (?: (?:{in_any_language("copula")}) {_WORD_END} (?![।.]|$) | [:—–] )
      | (?=[\ *]{{0,3}} (?:[\d$]|\(?(?-i:[A-Z])(?![A-Za-zÀ-ӿ])) | [^\n।]{{1,60}}\ (?:है|است)) )"""
_CLOSING_COPULA = re.compile(r" ?(?:です|だ|である|입니다|이다|है|हैं|होगा|است)$")
_GUESS = re.compile(
    r"\b(?:maybe|perhaps|might|may|guess|thought|think|first|initial\w*|probably|seems?|so far)\b",
    re.IGNORECASE,
)
_SECOND_THOUGHT = (  # Compiled only once a text is cut off.
    r"(?i)\b(?:wait|but|however|hm+|actually|wrong|mistake|error|no|not|unless|instead|again|off|let"
    r"|alternatively|check\w*|verify\w*|re(?:do|count|calc|check|think|consider)\w*)\b"
    r"|n't|\?|\\boxed\{[^{}]*$|[^\x00-\u02ff\u2000-\u2bff]"
)
_SUPPOSED = re.compile(
    r"\b(?:if|whether|suppose|assume|assuming|unless|check|verify|to get|to find)"
    r"(?: that)? (?:the|our|my|this) $"
    r"|\b(?:wrong|incorrect|tempting|previous|earlier) $",
    re.I,
)
_CONDITION = re.compile(
    r"(?:^|[.:!(\n] ?)[* ]{0,3}(?:(?:but|note that),? )?(?:if|had) [^.\n]*$", re.I
)
_IN_TITLE = re.compile(r"[Aa]nswer(?: is|\**:)[^.!?\n]*\b(?!Final|Correct)\w+ \Z")
"""Before a capital "Answer" that is a word of the answer itself."""
_JSON_STRING = re.compile(r'"([^"\n]*)"(?=\s*[,}])')
_ITEM = r"[ \t]*(?:\d\d?[.)]|[-*•]) +"
_LIST = re.compile(rf"[:* \r]*\n\s*((?:{_ITEM}[^\n]+(?:\n+|\Z)){{2,}})")
# A text goes on over short lines, as an address does.
_LINES = re.compile(r"[^\n]*(?:(?<![.!])\n(?:[^\s:]+ ){0,4}[^\s:]*\w\r?(?=\n|\Z))*")
_SHORT_ITEM = re.compile(r"[^\s:=]+(?: [^\s:=]+){0,3}")
_LEAD = re.compile(r"(?:[\s:：]|[*_]{1,3}(?=[\s:])|-\s|\.{3})*+")
_DISPLAY = re.compile(r"\\\[(.*?)\\\]|\$\$(.*?)\$\$|```\w*\n(.*?)```", re.DOTALL)
_ABBREVIATIONS = "Mr Ms Dr St Mt Rs Jr vs sq Mrs Jan Feb Mar Apr Jun Jul Aug Sep Oct Nov Dec Sept"
SENTENCE_END = re.compile(
    r"(?=[\n<。।！？؟?!.])"  # Only for speed.
    r"(?:[\n。।！？؟]|</(?:final[_ ])?answer>|<\||[?](?=\s|$)|(?<=[a-z]{2})!(?=\s|$)"
    r"|(?=\.[*$\"]{0,3}(?:\s|$|\[\d\d?\]))(?<!\b[A-Z])(?<!\\right)(?<!approx)"
    + "".join(rf"(?<!\b{word})" for word in _ABBREVIATIONS.split())
    + r"\.)"
)
_NO_ANSWER = re.compile(
    r"(?:as follows|(?:given |shown )?(?:above|below)|the following|the number)?[\W_]*+$"
    r"|not [\d(-]|not [A-Z]\b"
)
_REMARK = re.compile(
    r"(?:indeed )?(?:(?:in)?(?:correct|valid)|wrong|reasonable|consistent|verified|confirmed)\b"
)
_BOX = re.compile(r"\\(?:boxed|fbox|framebox)(?: ?\{| (?=[\w-]))|<\|begin_of_box\|>")
_BRACE = re.compile(r"\\.|[{}]")
_UNBRACED = re.compile(r"[^\s$<]+")
_BETWEEN_BOXES = re.compile(r"(?:,|,? ?(?:and|or))(?: ?[a-z] ?=)?")
_BARE = re.compile(r"[^a-z]*+(?:[a-z]{1,12} ?){0,2}+", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Statement:
    text: str
    start: int
    end: int
    boxed: bool = False
    """The text is the answer and nothing else, where a sentence may hold more."""
    in_english: bool = True
    after_colon: bool = False
    """It follows a mere "Answer:", so it may be a whole sentence, with a subject."""
    heading: bool = False
    """More figures follow that sentence, so it may only open the working."""
    conditional: bool = False
    """As in "If it held 8, the answer would be 48"."""
    line: str = ""
    """`text` with the rest of its line: in a name, a full stop need not end a sentence."""

    @property
    def remark(self) -> bool:
        """As in "the answer is correct", which answers only a question that asks for a label."""
        return not self.boxed and bool(_REMARK.match(plain(self.text)))


def statements(text: str, finished: bool) -> list[Statement]:
    """The best first. Later beats earlier, but only a bare value overrides an earlier box."""
    boxes, sentences = _boxes(text), _sentences(text, finished)
    if not finished and (boxes or sentences):
        last = max(boxes + sentences, key=lambda statement: statement.end)
        if _is_in_doubt(last, text):
            return []
    sentences.sort(key=lambda sentence: (sentence.remark, sentence.conditional))
    if not boxes:
        return sentences
    later = (s for s in sentences if s.start > boxes[0].start and not s.conditional)
    corrections = [s for s in later if _is_bare(s.text)]
    return corrections + boxes + [s for s in sentences if s not in corrections]


def _is_in_doubt(statement: Statement, text: str) -> bool:
    """Whether a text that was cut off had only guessed, or was about to think again."""
    lead_in = SENTENCE_END.split(text[max(statement.start - 80, 0) : statement.start])[-1]
    return bool(
        _GUESS.search(lead_in) or re.search(_SECOND_THOUGHT, text[statement.end :].lstrip("。।"))
    )


def _is_bare(text: str) -> bool:
    text = plain(text)
    return bool(_BARE.fullmatch(text) and re.match(r"[-\d(]|[A-Z]\W*$", text))


def _cues(text: str) -> deque[re.Match[str]]:
    """The last few in English, or failing them in other languages."""
    lower = text.replace("İ", "I").lower()  # That letter alone would change the length.
    # Plain searches are far quicker, and most of a chain comes before its first cue.
    places = [place for part in _CUE_PARTS if (place := lower.find(part)) >= 0]
    if (place := lower.find("a:", -230)) >= 0:  # It counts only on the last line.
        places.append(place)
    start = text.rfind("\n", 0, min(places)) + 1 if places else len(text)
    if cues := deque(_CUE.finditer(text, start), MAX_STATEMENTS):
        return cues
    is_english = " the " in lower and text.isascii()
    noun = None if is_english else _OTHER_NOUN.search(lower)
    return deque(
        re.compile(_OTHER_CUE).finditer(text, noun.start()) if noun else (), MAX_STATEMENTS
    )


def _sentences(text: str, finished: bool) -> list[Statement]:
    found = []
    for cue in reversed(_cues(text)):
        if _SUPPOSED.search(text[max(cue.start() - 24, 0) : cue.start()]):
            continue
        if cue[0].startswith("Answer") and _IN_TITLE.search(text[: cue.start()][-100:]):
            continue
        rest = text[cue.end() : cue.end() + MAX_ANSWER]
        start = cue.end() + len(rest)
        if listed := _LIST.match(rest):
            items = [re.sub(_ITEM, "", line, count=1).strip() for line in listed[1].splitlines()]
            if all(map(_SHORT_ITEM.fullmatch, items := list(filter(None, items)))):
                if finished or listed.end() < len(rest):
                    found.append(Statement(", ".join(items), cue.start(), cue.end() + listed.end()))
                continue
            if listed[1][0].isdigit():
                continue  # Numbered steps.
        rest = _LEAD.sub("", rest, count=1)
        start -= len(rest)
        line = ""
        if display := _DISPLAY.match(rest) or ('"' in cue[0] and _JSON_STRING.match(rest)):
            said = display[display.lastindex or 0]
        elif end := SENTENCE_END.search(rest):
            said = rest[: end.start()]
            has_copula = cue.re is not _CUE and _CLOSING_COPULA.search(said.strip())
            line = "" if has_copula else next(_LINES.finditer(rest))[0]
        elif finished or re.search(r"\b[A-Z]\.$|\([A-Z]\)$|\*\*$", rest):
            said = rest
        else:
            continue  # Cut off: "1" may be the start of "18".
        is_sign = symbols(said) and "\n" not in text[cue.end() : start]
        if not _BOX.search(said) and (is_sign or not _NO_ANSWER.match(plain(said))):
            in_english, after_colon = cue.re is _CUE, cue[0].endswith(":")
            is_would = cue[0].endswith("would be")
            statement = Statement(
                said.strip() if in_english else _CLOSING_COPULA.sub("", said.strip()),
                cue.start(),
                start + len(said),
                in_english=in_english,
                after_colon=after_colon,
                heading=after_colon and bool(re.search(r"\d", rest[len(said) :])),
                conditional=is_would and bool(_CONDITION.search(text[: cue.start()][-200:])),
                line=line,
            )
            found.append(statement)
    return found


def _boxes(text: str) -> list[Statement]:
    """Boxes that only a comma, "and" or "or" separates are one list."""
    found: list[Statement] = []
    previous_end = 0
    start = max(text.find("box") - len("<|begin_of_"), 0) if "box" in text else len(text)
    for box in deque(_BOX.finditer(text, start), MAX_STATEMENTS):
        content = _content(text[box.end() : box.end() + MAX_ANSWER], box[0].endswith("{"))
        if not content or not plain(content).strip(".? "):
            continue
        gap = text[previous_end : box.start()]
        previous_end = box.end() + len(content) + 1
        if found and len(gap) < 40 and _BETWEEN_BOXES.fullmatch(plain(gap)):
            content = f"{found.pop().text}, {content}"
        found.append(Statement(content.strip(), box.start(), previous_end, boxed=True))
    return found[::-1]


def _content(text: str, braced: bool) -> str | None:
    if not braced:
        word = _UNBRACED.match(text)
        return word[0] if word else None
    depth = 1
    for brace in _BRACE.finditer(text):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return text[: brace.start()]
    return None


_STEP_LABEL = re.compile(r"(?im)\bstep \d{1,3}|^[#* ]{0,6}\d{1,3}[.)](?= +\S)|#\d{1,3}|<<[^<>]*>>")

_CHECK = re.compile(
    r"\n[*# ]{0,6}+(?:(?:Check|Verification|Verify)\**:[^\n.]*=[^\n.]*\.?"
    r"|\([^\n(),]* [^\n(),]*\))\Z"
)
_AFTERWORD = re.compile(
    r"(?:please |just )?(?:let me know|feel free|would you like|do you want)"
    r"|if you(?:'d| would) like|confidence(?: level| score)?\**:"
    r"|I(?:'m| am) \d+% (?:sure|confident|certain)\W*$",
    re.IGNORECASE,
)


def last_sentences(text: str) -> list[str]:
    """How a chain with no statement ends, the last sentence first, without its steps' numbers.

    A closing check, confidence or offer of more help is left out.
    """
    ending = _STEP_LABEL.sub("", text.rstrip()[-2 * MAX_ANSWER :])
    ending = _CHECK.sub("", ending)
    sentences = [part for part in SENTENCE_END.split(ending) if re.search(r"\w", part)]
    while len(sentences) > 1 and _AFTERWORD.match(sentences[-1].lstrip(" *_")):
        sentences.pop()
    return sentences[::-1][:MAX_STATEMENTS]
