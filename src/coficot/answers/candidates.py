"""Finds the parts of a chain's text that may be its answer, where that is a value or a phrase."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from coficot.answers import clock, date, formula, number, qualifiers, words
from coficot.answers.answer_statements import MAX_ANSWER, Statement, last_sentences
from coficot.answers.kind_guessing import asks_quantity
from coficot.answers.languages import ENGLISH, language_of
from coficot.answers.markup import bold, has_text_command, plain, symbols
from coficot.answers.math_keys import asks_equation
from coficot.answers.units import QuestionUnits
from coficot.records import Kind

_WORDS_FOR_A_VALUE = 4
"""More words where a value was expected are prose: "The answer is found by adding them all up"."""

_ABSTENTION = re.compile(
    r"^\W*(?:MM/DD/YYYY|n/a\b)|\bunknown(?=\W*$| without)|\bdepends\b"
    r"|(?:(?:not|n't)(?: \w+)? enough|insufficient|need more) (?:information|details|context|data)"
    r"|\bdoes(?: not|n't) (?:say|state|specify|mention|give|provide)\b"
    r"|(?: not|n't) (?:\w+ )?in the (?:text|passage|document|context)\b"
    r"|\bI(?: do not| don't| cannot| can't|(?:'m| am) (?:unable|not able|not sure|sorry))\b"
    r"|^\W*(?:(?:could|can) you|please (?:provide|clarify|specify|tell|share)|d(?:o|id) you mean)\b"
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
_ASKS_VALUE = re.compile(
    r"\b(?:what(?:'s| is| was| are)|find|determine) the (?:\w+ )?"
    r"(?:sum|total|value|product|difference|number|cost|price|area|average|result)\b",
    re.IGNORECASE,
)
_OPEN = re.compile(
    r"\b(?:what|which|when|how|find|solve|evaluate|simplify|work out)\b|= ?\??$", re.I
)
_FIGURE = r"[\w' ]{1,30}\**: \W{0,3}\d[^\n=]{0,30}"
_BREAKDOWN = re.compile(
    rf"(?i)(?:^|\n)\W*{_FIGURE}\n(?!.*(?:total|result|final|sum|left|remain))\W*{_FIGURE}\s*\Z"
)
"""A closing list of figures, whose last is no more the answer than any."""
_CONCLUSION = re.compile(
    r"(?i)=|\*\*|\b(?:so|thus|therefore|hence|total|altogether|in all|answer|result|final\w*"
    r"|equals?|gives?|gets?|leav\w+)\b|^\W*\d[\d.,/]*\W*$"
)
_OFFSET = re.compile(r"\d%? (?:off|more|less|fewer|extra|each|per \w+), so ")
_VARIABLE = re.compile(r"(?<![A-Za-z\\])[a-z](?![A-Za-z])")
_NAME_WITH_NUMBER = re.compile(
    r"(?![A-Z]{3} \d|Rs\b)([A-Z][A-Za-z]*)[ -]?\d\w*(?:\.\d+)*(?: [A-Z]\w*)?"
)
_SUM = re.compile(
    r"[^,;(=]*?(?:[-+*/×x]| (?:plus|minus|times|by|power|squared)) [^,;(=]*+="
    r"|\S+ (?:times|plus|minus|(?:divided|multiplied) by) \$?\d[^;(]* (?:is|equals) \$?-?\d"
)


@dataclass(frozen=True)
class CandidateFinder:
    kind: Kind
    question: str
    units: QuestionUnits
    _found: dict[tuple[str, bool, bool], str | None] = field(default_factory=dict)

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
            elif statement.remark:
                if self._answers_with_remark(statement, stated):
                    yield words.in_statement(statement.text)
            elif not _opens_the_working(statement):
                found = self.in_statement(statement)
                # "The answer is in dollars" does not replace the value before it.
                if found and not statement.boxed and re.fullmatch(r"[A-Za-z]+ [A-Za-z ]+", found):
                    phrases.append(found)
                else:
                    yield found
        yield from phrases
        if finished and self.kind == "text" and not any(map(abstains, last_sentences(text)[:1])):
            is_short = len(text) <= MAX_ANSWER
            yield words.alone(text, self.question) if is_short else None
            yield words.bare(text, self.question) if is_short else words.leading_verdict(text)
            yield from (words.stressed(last, self.question) for last in last_sentences(text)[:1])
        elif finished and self.kind != "text":
            yield from self._unstated(text)

    def _unstated(self, text: str) -> Iterator[str | None]:
        is_short = len(text) <= MAX_ANSWER
        if is_short and "\n" not in text.strip():
            if symbols(text) or (not self._asks_value and words.is_list(text, self.question)):
                yield text.strip().removesuffix(".")
            if not formula.has_words(plain(text)):
                yield date.leading(plain(text)) or self._with_unit(formula.leading(text), text)
        sentences = last_sentences(text)
        # What follows a refusal only explains it, unless it reaches a result after all.
        is_concluded = sentences and _CONCLUSION.search(sentences[0])
        may_refuse = sentences if self.kind == "number" and not is_concluded else sentences[:1]
        if self.kind == "choice" or any(map(abstains, may_refuse)):
            return
        yield words.leading_verdict(text)
        if self.kind == "number" and sentences:
            if re.search(r"\d", conclusion := sentences[0].rpartition(", so ")[2]):
                sentences[0] = conclusion
            is_one_phrase = qualifiers.phrase_in(sentences[0], self.question)
            main_clause = _AFTERTHOUGHT.split(sentences[0], maxsplit=1)[0]
            is_unclear = self._asks_value and number.has_two_results(main_clause, self.question)
            if (is_unclear and not is_one_phrase) or _BREAKDOWN.search(text[-300:]):
                return
            if not (is_concluded or self._concludes(sentences)):
                return
        # A mere digit in the question does not rule out a name as its answer.
        if self.kind == "number" and sentences and not self._asks_value:
            yield words.named(sentences[0], self.question)
        for sentence in sentences:
            found = (
                date.in_sentence(sentence, self.question)
                if self.kind == "date"
                else self.in_sentence(sentence)
            )
            if not found and self.kind == "number" and len(number.mentioned(plain(sentence))) > 1:
                return
            yield found
        if (
            is_short
            and (phrase := words.bare(text, self.question))
            and words.is_short(phrase, _WORDS_FOR_A_VALUE)
        ):
            yield phrase

    def _concludes(self, sentences: list[str]) -> bool:
        """Whether the last number is as near to what was asked as the one before, as the 20 of
        "The price is $60. You save $20!" is not."""
        numbered = [own for own in sentences if number.mentioned(plain(own))][:2]
        values = [number.key(self._in_sentence(own) or "") for own in numbered]
        if len({*values}) < 2 or language_of(self.question) is not ENGLISH:
            return True
        asked = _topic(re.split(r"[.!] ", self.question.strip())[-1])
        last, before = (len(asked & _topic(own)) for own in numbered)
        is_new = values[0] not in map(number.key, number.mentioned(plain(self.question)))
        return bool(_CONCLUSION.search(numbered[0])) or last >= max(before, not is_new)

    def in_statement(self, statement: Statement) -> str | None:
        if self.kind == "text" and not statement.boxed:
            return words.whole(statement.line or statement.text, self.question)
        said, boxed, _ = form = statement.text, statement.boxed, statement.after_colon
        if form not in self._found:  # Most of a question's chains end alike.
            found = self._in_statement(statement)
            self._found[form] = found if boxed else self._with_unit(found, said)
        return self._found[form]

    def in_sentence(self, sentence: str) -> str | None:
        return self._with_unit(self._in_sentence(sentence), sentence)

    def _in_statement(self, statement: Statement) -> str | None:
        said = statement.text
        if statement.boxed:
            return said.rpartition("=")[2] if self._equates_what_is_asked(said) else said
        if not self._asks_value and words.is_list(said, self.question):
            return said
        if re.search(r"\d", later := said.rpartition(", so ")[2]) and _OFFSET.search(said):
            said = later
        phrase = words.in_statement(said)
        if self.kind == "text" or symbols(phrase) or self._is_name(phrase):
            return phrase
        if qualified := qualifiers.phrase_in(said, self.question) or qualifiers.phrase_in(
            phrase, self.question
        ):
            return qualified
        if self.kind == "number":  # In "a 12% rise" it is an article, and no variable.
            said = re.sub(r"^[Aa]n? (?=\$?\d)", "", said)
        sentence = plain(said)
        if dated := date.leading(sentence) or (
            self.kind == "date" and date.in_sentence(said, self.question)
        ):
            return dated
        if self.kind == "number" and "=" not in sentence:
            value = number.after_subject(said, self.question) if statement.after_colon else None
            if value := value or number.leading_range(sentence):
                return value
        if value := self._leading_formula(said):
            # "3 hours + 2 hours = 5 hours" starts with a term, and not with its result.
            is_sum = "=" not in value and _SUM.match(sentence)
            return self._in_sentence(said) if is_sum else self._result(value)
        if spelled := number.leading(sentence):
            return spelled
        is_phrase = words.is_short(phrase, _WORDS_FOR_A_VALUE)
        if self.kind == "date" or (is_phrase and not number.mentioned(phrase)):
            return phrase if is_phrase else None
        is_method = _METHOD.match(sentence) and "=" not in said and not formula.predicate(said)
        return None if is_method else self._in_sentence(said)

    def _in_sentence(self, sentence: str) -> str | None:
        if re.search(r"\d", main_clause := _AFTERTHOUGHT.split(sentence, maxsplit=1)[0]):
            sentence = main_clause
        if date.mentioned(plain(sentence)[-24:]):
            return date.in_sentence(sentence, self.question)
        if qualified := qualifiers.phrase_in(sentence, self.question):
            return qualified
        is_formula = not formula.has_words(plain(sentence))
        if value := self._leading_formula(sentence) if is_formula else formula.predicate(sentence):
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
        if value.count("=") == 1 and asks_equation(self.question):
            return value
        has_unknowns = _COMPOUND_LEFT.match(value) and _VARIABLE.search(value.replace(" x ", " "))
        wants_number = self.kind == "number" and (self._asks_value or not has_unknowns)
        is_result = wants_number or value.count("=") > 1 or self._asks_for(value)
        return value.rpartition("=")[2] if is_result else value

    def _leading_formula(self, sentence: str) -> str | None:
        """Short words of other languages, as in "42 de plus" or "W 6", would pass for variables."""
        value = formula.leading(sentence)
        if value and self.kind == "number" and language_of(self.question) is not ENGLISH:
            if re.match(r"[A-Za-z]{1,2} \d", value):
                return None
            return re.sub(r"(?<=[\d%€])(?: [A-Za-z][A-Za-z'-]{0,3})+$", "", value)
        return value

    def _with_unit(self, value: str | None, sentence: str) -> str | None:
        if not value or self.kind == "text" or value == sentence.strip():
            return value
        if (time := clock.with_half_of_day(value, plain(sentence))) != value:
            return time
        is_algebra = self.kind == "math" and not has_text_command(sentence)
        is_number = number.key(plain(value)) or re.fullmatch(r"\d+ ?[a-z]+ \d+", value)
        return self.units.with_unit(value, sentence, not is_algebra) if is_number else value

    @cached_property
    def _asks_value(self) -> bool:
        """The question says so. Otherwise a kind of number may rest on a mere digit in it."""
        return asks_quantity(self.question) or bool(_ASKS_VALUE.search(self.question))

    def _is_name(self, phrase: str) -> bool:
        """Such as "Apollo 11" or "H2O". The "Day" of "Day 5" only repeats the question."""
        name = _NAME_WITH_NUMBER.fullmatch(phrase)
        if not name or self.kind != "number" or self._asks_value:
            return False
        is_asked = name[1].lower() in re.findall(r"\w+", self.question.lower())
        return not (is_asked and len(name[1]) > 1) and language_of(self.question) is ENGLISH

    def _answers_with_remark(self, remark: Statement, stated: list[Statement]) -> bool:
        """Whether "the answer is valid" answers the question, and is no comment on a result."""
        word = words.in_statement(remark.text).lower()
        if " " in word or self._asks_value or not all(other.remark for other in stated):
            return False
        return word.removeprefix("in") in self.question.lower() or not _OPEN.search(self.question)

    def _asks_for(self, equation: str) -> bool:
        left = re.escape("".join(plain(equation.partition("=")[0]).split()))
        return bool(re.search(rf"{left}(?![=\d])", "".join(plain(self.question).split())))

    def _equates_what_is_asked(self, boxed: str) -> bool:
        """A lone name, as in `y = 2x`, is in most questions, and its key drops it anyway."""
        return bool(_COMPOUND_LEFT.match(boxed) and self._asks_for(boxed))


def _topic(sentence: str) -> set[str]:
    words = set(re.findall("[a-z]{3,}", sentence.lower())) - set(ENGLISH.common_words.split())
    return {word.removesuffix("s")[:5] for word in words}


def _opens_the_working(statement: Statement) -> bool:
    if not statement.heading or bold(said := statement.text):
        return False
    is_value = formula.leading(said) or date.leading(plain(said))
    return bool(re.search(r"\d", said)) and (not is_value or bool(_SUM.match(said)))


def abstains(sentence: str) -> bool:
    """It rejects every option, or declines to answer and gives no value all the same."""
    if _NO_OPTION.match(sentence) or date.is_unfilled(sentence):
        return True
    if not _ABSTENTION.search(sentence):
        return False
    return not (
        formula.leading(sentence) or formula.predicate(sentence) or date.in_sentence(sentence)
    )
