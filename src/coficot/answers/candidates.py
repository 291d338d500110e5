"""Finds the parts of a chain's text that may be its answer, where that is a value or a phrase."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from coficot.answers import date, formula, number, words
from coficot.answers.answer_statements import MAX_ANSWER, Statement, last_sentences
from coficot.answers.markup import bold, plain
from coficot.records import Kind

_WORDS_FOR_A_VALUE = 4
"""More words where a value was expected are prose: "The answer is found by adding them all up"."""

_ABSTENTION = re.compile(
    r"^\W*(?:MM/DD/YYYY|n/a\b)|\bunknown(?=\W*$| without)|\bdepends\b"
    r"|\b(?:not enough|insufficient) information"
    r"|\b(?:cannot|can't|can not|not possible to|impossible to) (?:be )?(?:determin|answer|calcul)",
    re.IGNORECASE,
)
_NO_OPTION = re.compile(
    r"\W{0,8}none of (?:these|the (?:above|options|choices|answers|given|listed))\b", re.IGNORECASE
)
_METHOD = re.compile(r"the \w+ (?:of|between) (?!.*(?:, |: )\W?\d)|\w+ by \w+ing ")
_AFTERTHOUGHT = re.compile(
    r", which is \S+ (?:\w+ )?(?:more|less|fewer) | is the (?:final )?answer"
)
_COMPOUND_LEFT = re.compile(r" ?[^=<>!,\s](?: ?[^=<>!,\s])+ ?=[^=,]+\Z")
_SUM = re.compile(r"[^,;(=]*?[-+*/×x] [^,;(=]*+=")


@dataclass(frozen=True, slots=True)
class CandidateFinder:
    kind: Kind
    question: str

    def candidates(
        self, text: str, stated: list[Statement], finished: bool
    ) -> Iterator[str | None]:
        """The likeliest first."""
        phrases = []
        for statement in stated:
            if self.kind == "text":
                yield self.in_statement(statement)
            elif abstains(statement.text):
                return
            elif not statement.remark and not _opens_the_working(statement):
                found = self.in_statement(statement)
                # "The answer is in dollars" does not replace the value before it.
                if found and not statement.boxed and re.fullmatch(r"[A-Za-z]+ [A-Za-z ]+", found):
                    phrases.append(found)
                else:
                    yield found
        yield from phrases
        if finished and self.kind == "text":
            is_short = len(text) <= MAX_ANSWER
            yield words.bare(text, self.question) if is_short else words.leading_verdict(text)
            yield from (part for last in last_sentences(text)[:1] for part in reversed(bold(last)))
        elif finished:
            yield from self._unstated(text)

    def _unstated(self, text: str) -> Iterator[str | None]:
        is_short = len(text) <= MAX_ANSWER
        if is_short and "\n" not in text.strip() and not formula.has_words(plain(text)):
            yield date.leading(plain(text)) or formula.leading(text)
        sentences = last_sentences(text)
        if self.kind == "choice" or (sentences and abstains(sentences[0])):
            return
        yield words.leading_verdict(text)
        yield from map(date.in_sentence if self.kind == "date" else self.in_sentence, sentences)
        if (
            is_short
            and (phrase := words.bare(text, self.question))
            and words.is_short(phrase, _WORDS_FOR_A_VALUE)
        ):
            yield phrase

    def in_statement(self, statement: Statement) -> str | None:
        said = statement.text
        if statement.boxed:
            return said.rpartition("=")[2] if self._equates_what_is_asked(said) else said
        phrase = words.in_statement(said)
        if self.kind == "text":
            return phrase
        sentence = plain(said)
        if dated := date.leading(sentence) or (self.kind == "date" and date.in_sentence(said)):
            return dated
        if value := formula.leading(said):
            # "3 hours + 2 hours = 5 hours" starts with a term, and not with its result.
            is_sum = "=" not in value and _SUM.match(sentence)
            return self.in_sentence(said) if is_sum else self._result(value)
        if spelled := number.leading(sentence):
            return spelled
        is_phrase = words.is_short(phrase, _WORDS_FOR_A_VALUE)
        if self.kind == "date" or (is_phrase and not number.mentioned(phrase)):
            return phrase if is_phrase else None
        is_method = _METHOD.match(sentence) and "=" not in said and not formula.predicate(said)
        return None if is_method else self.in_sentence(said)

    def in_sentence(self, sentence: str) -> str | None:
        if re.search(r"\d", main_clause := _AFTERTHOUGHT.split(sentence, maxsplit=1)[0]):
            sentence = main_clause
        if dates := date.mentioned(plain(sentence)[-24:]):
            return dates[-1]
        is_formula = not formula.has_words(plain(sentence))
        if value := formula.leading(sentence) if is_formula else formula.predicate(sentence):
            return self._result(value)
        value = formula.in_sentence(sentence)
        if value and (self.kind == "math" or re.search(r"\\(?:sqrt|pi)|[√π]", value)):
            return self._result(value)
        return number.in_sentence(sentence, self.question)

    def _result(self, value: str) -> str:
        """The 20 of `xy = 20` if the question asks for `xy`; else the equation is the answer."""
        if self.kind == "number":
            value = value.removesuffix("!")  # More often an exclamation than a factorial.
        if "=" not in value or re.search(r", | (?:and|or) ", value):
            return value
        is_result = self._asks_for(value) or self.kind == "number" or value.count("=") > 1
        return value.rpartition("=")[2] if is_result else value

    def _asks_for(self, equation: str) -> bool:
        left = re.escape("".join(plain(equation.partition("=")[0]).split()))
        return bool(re.search(rf"{left}(?![=\d])", "".join(plain(self.question).split())))

    def _equates_what_is_asked(self, boxed: str) -> bool:
        """A lone name, as in `y = 2x`, is in most questions, and its key drops it anyway."""
        return bool(_COMPOUND_LEFT.match(boxed) and self._asks_for(boxed))


def _opens_the_working(statement: Statement) -> bool:
    if not statement.heading or bold(said := statement.text):
        return False
    is_value = formula.leading(said) or date.leading(plain(said))
    return bool(re.search(r"\d", said)) and (not is_value or bool(_SUM.match(said)))


def abstains(sentence: str) -> bool:
    """It rejects every option, or declines to answer and gives no value all the same."""
    if _NO_OPTION.match(sentence):
        return True
    if not _ABSTENTION.search(sentence):
        return False
    return not (
        formula.leading(sentence) or formula.predicate(sentence) or date.in_sentence(sentence)
    )
