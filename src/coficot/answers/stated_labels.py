"""The labels that a question's own text allows, as in "Reply valid or invalid"."""

import re
from collections.abc import Sequence

from coficot.answers import words
from coficot.answers.answer_statements import Statement, last_sentences
from coficot.answers.kind_guessing import asks_quantity
from coficot.answers.markup import bold, plain

_LABEL = r"[\"'`*]{0,2}[A-Za-z](?:[\w-]|(?! or ) (?=[A-Za-z])){0,30}?[\"'`*]{0,2}"
_LIST = rf"(?P<list>{_LABEL}(?:(?:,? or |, | ?[/|] ?){_LABEL}){{1,99}})"
_ONE_OF = r"one of(?: (?:these|the following)(?: \w{1,12})?)?"
_INSTRUCTION = re.compile(
    r"(?:(?:^|[.?!:,(] ?|\n)(?:(?:please|just|only) )?"
    r"(?:(?:reply|answer|respond|output|return|say)(?: only| just)?(?: with| as)?(?: only| just)?"
    r"|(?:classify|label|categori[sz]e|tag|mark|rate)\b[^.?\n:]{0,60}? (?:as|into|with)"
    r"|(?:choose|pick|select)(?: one)?(?: from)?"
    r"|(?:your|the) (?:answer|reply|label) (?:must|should) be"
    r"|(?:classify|label|categori[sz]e)(?: \w{1,12}){1,3}(?= \())"
    rf"(?: (?:either|exactly))?(?: {_ONE_OF}| (?:one|a single) (?:word|label)(?=:))?:?"
    r"|(?:^|[.?!] |\n)(?:(?:possible|allowed|valid) (?:answers|labels)|labels|categories|options):)"
    rf" [(\[{{]?{_LIST}[)\]}}]?(?: only)?(?=[.?:!)]|\s*$|\n)",
    re.IGNORECASE,
)
_OPPOSITES = re.compile(
    r"\b(?:(yes)(?: or |/)(no)|(true)(?: or |/)(false)|(\w{4,20}) or ((?:in|un|im|not )\5))"
    r"(?=[?:)]|\.?\s*$)",
    re.IGNORECASE,
)
_ALTERNATIVES = re.compile(
    r"(?:^|[.:] |\n)(?:Is|Are|Was|Were) (?![^?]{0,100}\ban? )[^.?,\n]{1,100}? "
    r"((?:[a-z]+, ){0,8}[a-z]+,? or [a-z]+)\?"
)
_BULLETS = re.compile(r"\nOptions:((?:\n- [^\n]{1,40}){2,})\s*\Z")
_DESCRIBES_A_FORM = re.compile(
    r"^(?:an?|the|in|one|your|and|then|if|using|without|with|no \w+)\b|ly$"
    r"|\b(?:words?|numbers?|letters?|names?|phrases?|sentences?|fractions?|decimals?|integers?"
    r"|nothing|more|json|text|explain|explanation)\b"
)
_NEGATION = re.compile(r"\b(?:not|neither|nor|never)\b|n't")


def stated_labels(question: str) -> tuple[str, ...]:
    """Empty unless the question is clear, since a wrong set would reject every right answer."""
    if bullets := _BULLETS.search(question):
        return tuple(line[2:].strip() for line in bullets[1].strip().splitlines())
    if not any(mark in question for mark in (" or ", "/", "|", ":")):
        return ()
    for instruction in _INSTRUCTION.finditer(question):
        listed = instruction["list"]
        labels = [label.strip("\"'`* ") for label in re.split(",? or |, |[/|]", listed)]
        is_list = re.search(" or |[/|]", listed) or re.search(
            "one of|from|[:(]", instruction[0][1:]
        )
        if is_list and not any(_DESCRIBES_A_FORM.search(label.lower()) for label in labels):
            return tuple(labels)
    if (pair := _OPPOSITES.search(question)) and not asks_quantity(question):
        return tuple(filter(None, pair.groups()))
    if (asked := _ALTERNATIVES.search(question)) and question.count("?") == 1:
        # "Is it open on weekends or holidays?" offers no choice, and takes a yes or a no.
        return (*re.split(",? or |, ", asked[1]), "yes", "no", "neither", "both")
    return ()


def label_in(
    reply: str, stated: Sequence[Statement], labels: Sequence[str], finished: bool
) -> str | None:
    """The label that the last statement names, or else the reply's opening or ending."""
    if stated:
        # "So the answer is correct" may only be a remark on the statement before it.
        telling = [s for s in stated if not s.remark or _named(s.text, labels)]
        last = max(telling, key=lambda statement: statement.start, default=None)
        return _named(last.text, labels) if last else None
    if not finished or not (sentences := last_sentences(reply)):
        return None
    opening = re.split(r"[\n.,:;!]", reply.strip(), maxsplit=1)[0]
    return _exactly(opening, labels) or _named(sentences[0], labels)


def _exactly(text: str, labels: Sequence[str]) -> str | None:
    key = _key(text)
    return next((label for label in labels if _key(label) == key), None)


def _named(sentence: str, labels: Sequence[str]) -> str | None:
    """The one label that it is, stresses, or mentions without negating it."""
    for part in (sentence, words.in_statement(sentence), *bold(sentence)):
        if label := _exactly(part, labels):
            return label
    text, named = _key(sentence), []
    for label in sorted(labels, key=len, reverse=True):  # "not spam" before "spam".
        # In a sentence, "no" and "a" are ordinary words.
        if len(label) > 2:
            text, count = re.subn(rf"\b{re.escape(_key(label))}\b", " ", text)
            named += [label] * bool(count)
    return named[0] if len(named) == 1 and not _NEGATION.search(text) else None


def _key(text: str) -> str:
    return re.sub("[_-]", " ", words.key(plain(text)) or "")
