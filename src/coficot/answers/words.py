"""Answers in words. The key ignores case, spacing, a leading article and outer punctuation."""

import re

from coficot.answers.answer_statements import SENTENCE_END
from coficot.answers.markup import bold, plain, symbols

MAX_WORDS = 12
"""A longer reply that states no answer has none: free prose does not cluster."""

CASED = re.compile(r"\b(?:[a-zµ][A-Z][a-z]?|[A-Z][A-Z][a-z]|[KMGT]b)\b")
"""A symbol that means something else in another case: mW, MPa, Mb."""

_EDGES = " .,;:!?\"'*_«»„「」¿¡।"
_ARTICLE = re.compile(r"^(?:the|an|a) (?=\w)")
_REASON = re.compile(
    r",? (?:because|since)\b|, (?:as|which|who|with|so|but|and it)\b"
    r"| [-—] |—|; | \((?=[^()]*\)\W*$)"
)
_SUBJECT = r"(?:it|its|he|she|they|this|that|there|we|I|you)\b"
_IS_SENTENCE = r"(?=.*\b[a-z]{3}.*[.!])"  # A title has capitals, or no full stop.
_COMMENT = re.compile(
    rf", because | because (?!of\b)|, (?:since|as|so|but|and) (?:{_SUBJECT}|the [a-z])"
    rf"|, which [a-z]|(?:(?<=\.)|(?:(?<=!)|[;—]| -){_IS_SENTENCE}) "
    rf"(?=(?i:{_SUBJECT}|let me|hope)(?:'\w+)? [a-z]|The [a-z]+ [a-z])|, who {_IS_SENTENCE}"
    r"|(?<=\.)\[\d|</(?:final[_ ])?answer>|<\||(?<=[。।])|(?<=[\"”]) \("
)
_PART_BEFORE = re.compile(r"(?:\b(?!The |An? )[A-Z]\w*,?|\b(?:not|and|or)) \*\*$")
_ABBREVIATED = re.compile(r"(?:\b(?:Inc|Ltd|Co|Corp|Bros|Jr|Sr|etc)|\b[A-Za-z]\.[A-Za-z])\.$")
_QUOTED = re.compile(r"[\"'“«„「`*]([^\"“”«»「」`*]+)[\"'”»“」`*]")
_ASKS_TEXT = re.compile(r"\b(?:wh(?:at|ich|o|ere)|name|title|extract|quote)\b", re.IGNORECASE)
_VERDICT = re.compile(r"(?!no\. ?\d)(?:yes|no|true|false)(?=[,.:;!]|$)", re.IGNORECASE)
_APOLOGY = re.compile(
    r"I(?:'m| am| can| do|'d need)|Sorry|Unfortunately|As an AI|Let(?:'s| me| us)"
    r"|(?:Certainly|Absolutely|Sure(?: thing)?|Of course|No problem|Okay|Thanks|Good luck"
    r"|(?:Good|Great) question)\W*$"
    r"|(?:I h|H)ope (?:this|that|it)\b"
)
_GRAMMAR = re.compile(r"\b(?:the|an?|is|are|was|of|to|in|by|for|that|it|not|or|we|i|\w+ing)\b|\d")
_LABEL = re.compile(r"^[A-Za-z][A-Za-z ]{2,24}: (?=\S)")
_RESULTS = {"result", "output", "final", "conclusion", "solution", "verdict"}
_NAMED = re.compile(
    r"\D*\b(\w+)(?: will| would)? (?:is|was|be)(?: an?| on)? ([A-Z][a-z]+(?: [A-Z][a-z]+){0,2})\W*"
)


def without_case(text: str) -> str:
    symbols = CASED.findall(text)
    parts = zip(CASED.split(text), [*symbols, ""], strict=True)
    return "".join(words.casefold() + symbol for words, symbol in parts)


def key(answer: str) -> str | None:
    if signs := symbols(answer):
        return signs
    answer = without_case(plain(answer)).strip(_EDGES).replace(", ", " ")
    if answer[:1] + answer[-1:] in ("()", "[]", "{}") and not re.search(r"[(\[{]", answer[1:]):
        answer = answer[1:-1].strip(_EDGES)
    return _ARTICLE.sub("", answer) or None


def in_statement(statement: str) -> str:
    """Without the reason that follows it."""
    if stressed := bold(statement):
        return stressed[0]
    if symbols(statement):
        return statement.removesuffix(".")
    statement = plain(statement)
    if verdict := _VERDICT.match(statement):
        return verdict[0]
    return _REASON.split(statement, maxsplit=1)[0].strip(_EDGES)


def whole(line: str, question: str) -> str:
    """A stated text. A name may hold any mark, so only a clause about the answer is left out."""
    if len(stressed := bold(line)) == 1:
        before, _, after = line.rpartition(stressed[0])
        if not (_PART_BEFORE.search(before) or re.search(r"\*\* [\w&(]", after[:4])):
            return stressed[0].removesuffix(".")
    text = _COMMENT.split(line.replace("**", ""), maxsplit=1)[0].strip()
    if not _ASKS_TEXT.search(question) and (verdict := _VERDICT.match(plain(text))):
        return verdict[0]
    if "\\" in text or symbols(text):
        return in_statement(text) if symbols(text) else plain(text).strip(_EDGES)
    text = text if _ABBREVIATED.search(text) else text.rstrip(".。। ,;")
    quoted = _QUOTED.fullmatch(text)
    return quoted[1].removesuffix(".") if quoted else text


def is_short(answer: str, limit: int = MAX_WORDS) -> bool:
    return 0 < len(answer.split()) <= limit and not _APOLOGY.match(answer)


def is_list(answer: str, question: str) -> bool:
    """Whether a line of any length is no prose: short items, or the question's words reordered."""
    line = plain(answer).strip(_EDGES)
    found = re.findall(r"\w+", line.casefold())
    if (
        len(found) < 4
        or "\n" in answer.strip()
        or re.search("[:=]", line)
        or SENTENCE_END.search(line)
    ):
        return False
    items = line.split(", ")
    if len(items) > 3 and all(len(item.split()) <= 3 for item in items):
        return True
    if line[:1].islower() and not _GRAMMAR.search(line) and line.isascii():
        return True
    return len(found) > MAX_WORDS and set(found) <= _words(question)


def leading_verdict(reply: str) -> str | None:
    """The "No" of "No, because 91 is 7 × 13"."""
    verdict = _VERDICT.match(plain(reply.lstrip()[:20].partition("\n")[0]))
    return verdict[0] if verdict else None


def named(sentence: str, question: str) -> str | None:
    """The "Thursday" of "So it is Thursday", whose subject is "it" or a word of the question."""
    name = _NAMED.fullmatch(plain(sentence))
    subjects = {"it", *_words(question)}
    return name[2] if name and name[1].casefold() in subjects else None


def alone(reply: str, question: str) -> str | None:
    """A text of a few words that is the whole reply, and no sentence about it."""
    text = reply.strip()
    is_sentence = re.search(
        r": |\n|\b(?:is|are|was|were)\b|\.\.\.|\*\* [a-z].*\.$", text
    ) or symbols(text)
    return whole(text, question) if is_short(text, 8) and not is_sentence else None


def stressed(sentence: str, question: str) -> str | None:
    """The one part in bold, other than a label, of a sentence that denies nothing."""
    parts = {part for part in bold(sentence) if not part.endswith(":")}
    if " or " not in question and plain(sentence).rstrip(".") not in parts:
        parts = {part for part in parts if part not in question}  # It only names the topic.
    is_denied = re.search(r"\b(?:no|not)\b|n't", sentence.partition("**")[0])
    # In "**Barbie** was directed by Gerwig", it is only the subject.
    is_subject = re.search(r"\*\* (?:is|are|was|were) (?:\w+ ){1,3}(?:by|in|on|at) ", sentence)
    return parts.pop() if len(parts) == 1 and not (is_denied or is_subject) else None


def bare(reply: str, question: str) -> str | None:
    """A reply that is only its answer, or gives it a line of its own, first or last."""
    lines = [line for line in reply.splitlines() if line.strip(" `")]
    if not lines:
        return None
    if verdict := leading_verdict(reply):
        return verdict
    if is_list(lines[-1], question):
        return plain(lines[-1]).strip(_EDGES)
    if len(lines) == 1:
        candidates, limit = lines, MAX_WORDS
    else:
        is_title = _words(lines[0]) <= {"s", *_words(question)} and " or " not in question
        opening = [] if is_title or lines[0].rstrip(" *").endswith((":", "!")) else lines[:1]
        candidates, limit = [lines[-1], *opening], 3
    found = set()
    for line in candidates:
        if line.lstrip(" *").startswith(("#", "Step ")) or re.search(r"answer is\W*$", line):
            continue
        # Among several lines, "Source: IMDb" may be about anything that was not asked for.
        label = _LABEL.match(plain(line))
        is_aside = label and lines[1:] and not _words(label[0]) & (_words(question) | _RESULTS)
        if is_aside or (bold(line) and not stressed(line, question)):
            continue
        answer = in_statement(line if bold(line) else _LABEL.sub("", plain(line)))
        if is_short(answer, limit) and not SENTENCE_END.search(answer):
            found.add(_predicate(answer, question))
    return min(found) if len(set(map(key, found))) == 1 else None


def _predicate(answer: str, question: str) -> str:
    """The "Paris" of "The capital of France is Paris", whose subject only repeats the question."""
    subject, *rest = re.split(" (?:is|are|was|were) ", answer, maxsplit=1)
    return rest[0] if rest and _words(subject) <= {"the", "it", *_words(question)} else answer


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
