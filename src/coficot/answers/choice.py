"""Multiple choice. The key is the option's label, in capitals."""

import re
import unicodedata
from collections.abc import Mapping
from string import ascii_uppercase

from coficot.answers import words
from coficot.answers.answer_statements import MAX_ANSWER, last_sentences
from coficot.answers.languages import ENGLISH, language_of
from coficot.answers.markup import bold, plain

Options = Mapping[str, str]
"""Each option's text, by its label."""

_MARKER = re.compile(
    r"(?:^[ \t*-]{0,8}(?:Option )?(?P<line>[A-Za-z]|\d\d?)"
    r"(?:\)|[.:](?=[\s*]|[^\x00-\x7f])|、| -(?= ))"
    r"|(?<![\w\\^_])[(\[](?P<enclosed>[A-Za-z]|\d\d?)[)\]]"
    r"|(?<=\s)(?P<inline>[A-Za-z])(?:\)|[.:](?= )))",
    re.MULTILINE,
)
_NUMBERS = [str(number) for number in range(1, 27)]
_INTRODUCTION = re.compile(r"^(?:the )?(?:(?:answer )?(?:option|choice|letter)s?:? ?)?", re.I)
_LABEL = re.compile(
    r"[(\[] ?(?P<enclosed>[A-Za-z]|\d\d?) ?[)\]]"
    r"|(?P<marked>[A-Za-z]|\d\d?)(?=\)|[.:,](?!\w)|$)\)?"
    r"|(?P<capital>[B-HJ-Z]|[AI](?= (?:[^a-z]|(?:is|because|since|as)\b)))(?=[ ,;])(?! [=+*/^])"
)
_LONE = re.compile(r"[(\[]?([A-Z])[)\]]?\.?")
_LOOKALIKES = str.maketrans("АВСЕ", "ABCE")
"""Russian replies spell Latin labels with the Cyrillic letters that look the same."""
_SEVERAL = re.compile(
    r"(?:both |either )?[(\[{]?[A-Z]\)?"
    r"(?:(?:,? (?:and|or|&|und|et|y|и) | ?[,/、和或] ?| (?=\())\(?[A-Z]\)?)++"
    r"(?=[)\]}.,;:]|$| (?:are|because|since|as)\b|[^\x00-\u2fff])"
)
_MENTION = re.compile(
    r"(?<![\w^])\((?P<enclosed>[A-Z])\)|\b(?:[Oo]ption|[Cc]hoice) \(?(?P<named>[A-Z]|\d)\b"
    r"|(?<![\w(])(?P<marked>[A-Z])\)|\b(?:is|be|choose|pick|select|think|with) (?P<last>[A-Z])\.?$"
    r"|(?:(?<=[^\x00-\x7f])|(?<=[^\x00-\x7f] )|(?<=: ))(?P<closing>[A-Z])\.?$"
    r"|(?<! or )(?<! and )\b(?P<first>[A-Z])(?= is (?:the )?(?:correct|right|best|answer))"
)
_OPENS_SENTENCE = re.compile(r"(?:^|\. )\(?[A-Z]\) ")
_CLAUSE = re.compile(r"[;,] | (?=(?:but|while|whereas|because|since|not|rather than) )")
_DENIAL = re.compile(r"\b(?:not|incorrect|wrong|rules? out|ruled out|eliminat\w+|rather)\b|n't")
_APPROVAL = re.compile(r"\b(?:correct|right|best|answer)\b")


def options(question: str, numbered: bool = False) -> dict[str, str]:
    """The last run of labels A, B, C... in a question; if `numbered`, else of 1, 2, 3..."""
    run = _labels_in(question, numbered)
    text = run[0].string if run else ""
    ends = [marker.start() for marker in run[1:]] + [len(text)]
    return {
        marker[marker.lastindex or 0].upper(): _first_line(text[marker.end() : end][:MAX_ANSWER])
        for marker, end in zip(run, ends, strict=False)
    }


def with_options_rotated(question: str, places: int) -> str:
    """The options from a later one on. Each keeps its label, and so an answer its meaning.

    Unchanged unless each option has one line to itself.
    """
    run = _labels_in(question, numbered=True)
    if not run or not all(map(_starts_line, run)):
        return question
    lines = question.split("\n")
    first, last = (marker.string.count("\n", 0, marker.end()) for marker in (run[0], run[-1]))
    if last - first + 1 != len(run):
        return question
    cut = first + places % len(run)
    return "\n".join(
        [*lines[:first], *lines[cut : last + 1], *lines[first:cut], *lines[last + 1 :]]
    )


def has_real_options(question: str) -> bool:
    """False where a label is part of a formula, as in `(1 + a)(1 + b)`."""
    for marker in (run := _labels_in(question, numbered=True)):
        line = marker.string[: marker.start()].rpartition("\n")[2]
        is_operand = marker.string.startswith((")", "/", "--", "^"), marker.end())
        if is_operand or (marker["inline"] and line.rfind("(") > line.rfind(")")):
            return False
    return bool(run)


def _labels_in(question: str, numbered: bool) -> list[re.Match[str]]:
    if language_of(question) is not ENGLISH:
        question = unicodedata.normalize("NFKC", question)  # Such as （A）.
    if not (markers := list(_MARKER.finditer(question))):
        return []
    alphabets = [list(ascii_uppercase), *([_NUMBERS] if numbered else [])]
    # Labels that start lines come first, because an option may itself say "both (A) and (B)".
    for candidates in ([m for m in markers if _starts_line(m)], markers):
        for labels in alphabets:
            run = _last_run(candidates, labels)
            if len(run) > 2 or (run and not all(m["inline"] and m[0][-1] != ")" for m in run)):
                return run
    return []


def _starts_line(marker: re.Match[str]) -> bool:
    before = marker.string[max(marker.start() - 8, 0) : marker.start()].rstrip(" \t*-")
    return bool(marker["line"]) or not before or before.endswith("\n")


def _last_run(markers: list[re.Match[str]], labels: list[str]) -> list[re.Match[str]]:
    best: list[re.Match[str]] = []
    run: list[re.Match[str]] = []
    for marker in markers:
        label = marker[marker.lastindex or 0].upper()
        if label == labels[0]:
            run = [marker]
        elif run and labels[len(run) : len(run) + 1] == [label]:
            run.append(marker)
            best = run if len(run) >= min(len(best), 3) else best
    return best


def _first_line(option: str) -> str:
    line = option.strip().partition("\n")[0]
    return line.removesuffix(" or").strip(" ,;*\r")


def _is_label(label: str, listed: Options) -> bool:
    return label in listed if listed else label.isalpha()


def label(answer: str, listed: Options) -> str | None:
    """The option that an answer names, by label or by its very text. Several give `A,C`."""
    answer = plain(answer).strip("\"'* ")
    if (lone := _LONE.fullmatch(answer.translate(_LOOKALIKES))) and _is_label(lone[1], listed):
        return lone[1]
    for same in (str.strip, words.key):
        named = [name for name, option in listed.items() if same(plain(option)) == same(answer)]
        if named and same(answer):
            return named[0]
    answer = _without_option_texts(_INTRODUCTION.sub("", answer), listed)
    if several := _SEVERAL.match(answer):
        names = re.findall("[A-Z]", several[0])
        is_one_answer = not re.search(r"\bor\b|/|或", several[0]) and len(set(names)) == len(names)
        fits = is_one_answer and all(_is_label(name, listed) for name in names)
        return ",".join(sorted(names)) if fits else None
    if (
        listed
        and re.fullmatch("[A-Z]{2,}", answer)
        and list(answer) == sorted({*answer} & {*listed})
    ):
        return ",".join(answer)
    match = _LABEL.match(answer)
    name = match[match.lastindex or 0].upper() if match else ""
    if not match or not _is_label(name, listed):
        return None
    # "(A) Jupiter" names two options, if Jupiter is B.
    text = words.key(answer[match.end() :])
    texts = {other for other, option in listed.items() if text and words.key(option) == text}
    return name if name in texts or not texts else None


def _without_option_texts(answer: str, listed: Options) -> str:
    """`(A) 2 and (B) 3` becomes `(A) and (B)`."""
    shorter, found = answer, 0
    for name, option in listed.items():
        if f"{name}) " in answer or f"{name}. " in answer:
            own = rf"\(?\b{name}[).] {re.escape(plain(option))}(?=,? and |, |\.?$)"
            shorter, count = re.subn(own, f"({name})", shorter)
            found += count
    return shorter if found > 1 else answer


def is_only_labels(answer: str) -> bool:
    """Such as `E` or `A or B`, which settle that a reply chose no one option."""
    answer = _INTRODUCTION.sub("", plain(answer).strip("\"'* "))
    return bool(_SEVERAL.match(answer) or re.match(r"\([A-Z]\)|[A-Z](?:[).:]|$)", answer))


def in_sentence(sentence: str, listed: Options) -> str | None:
    """The one option that a sentence mentions and does not reject."""
    for stressed in reversed(bold(sentence)):
        if not _denies(sentence, sentence) and (name := label(stressed, listed)):
            return name
    clauses = [clause for clause in _CLAUSE.split(plain(sentence)) if not _denies(clause, sentence)]
    for group in ([clause for clause in clauses if _APPROVAL.search(clause)], clauses):
        mentions = {m[m.lastindex or 0] for clause in group for m in _MENTION.finditer(clause)}
        if len(labels := {name for name in mentions if _is_label(name, listed)}) == 1:
            return labels.pop()
    return _quoted(" ".join(clauses).casefold(), listed)


def _denies(clause: str, sentence: str) -> bool:
    return bool(_DENIAL.search(clause)) or language_of(sentence).has("negation", clause)


def lone_label(statement: str, listed: Options) -> str | None:
    """The one capital that stands alone among words of another language, as in "la opción B"."""
    clauses = [clause for clause in plain(statement).split(", ") if not _denies(clause, statement)]
    names = set(re.findall(r"(?<![A-Za-zÀ-ӿ])[A-Z](?![A-Za-zÀ-ӿ'])", " ".join(clauses)))
    return name if len(names) == 1 and _is_label(name := names.pop(), listed) else None


def continued(said: str, passage: str, listed: Options) -> str | None:
    """An option of several sentences, of which a statement holds only the first."""
    opening = words.key(said) or ""
    longer = {
        n: option for n, option in listed.items() if (words.key(option) or "").startswith(opening)
    }
    return _quoted(plain(passage).casefold(), longer)


def approved(reply: str, listed: Options) -> str | None:
    """The last option that a reply calls correct."""
    approvals = filter(_APPROVAL.search, last_sentences(reply))
    return next(filter(None, (in_sentence(sentence, listed) for sentence in approvals)), None)


def unstated(reply: str, listed: Options) -> str | None:
    """The option that a reply closes or opens with, else the one that it mentions last."""
    lines = [line[:MAX_ANSWER] for line in reply.splitlines() if line.strip()]
    ends = lines[:2] + lines[-2:]
    if any(len(_OPENS_SENTENCE.findall(line)) > 1 for line in ends):
        return None  # It goes through the options on one line.
    edges = [label(line, listed) for line in ends]
    if not lines or len(set(edges) - {None}) > 1:  # It only goes through the options.
        return None
    sentences = last_sentences(reply)[:2]
    mentions = [in_sentence(sentence, listed) for sentence in sentences]
    # In English a closing capital may be that of "vitamin C"; elsewhere no other cue is known.
    words_used = set(re.findall(r"[a-z]{2,}", reply.lower()))
    if sentences and len(words_used) > 1 and words_used.isdisjoint(ENGLISH.common_words.split()):
        closing = re.search(r" [A-Z]$", sentences[0].rstrip(" *."))
        is_denied = _denies(sentences[0], sentences[0])
        mentions.insert(0, label(closing[0], listed) if closing and not is_denied else None)
    return next(filter(None, [edges[-1], edges[0], *mentions]), None)


def _quoted(sentence: str, listed: Options) -> str | None:
    """The one option in words whose text the sentence holds, apart from those inside that text."""
    quoted = {
        name: key
        for name, option in listed.items()
        if (key := words.key(option))
        and re.search(r"[^\W\d]{2}", key)
        and re.search(rf"(?<![\w.-]){re.escape(key)}(?!\w)", sentence)
    }
    longest = max(quoted, key=lambda name: len(quoted[name]), default=None)
    if longest is None or re.search(r"\bno\b", sentence.replace(quoted[longest], "")):
        return None
    return longest if all(key in quoted[longest] for key in quoted.values()) else None
