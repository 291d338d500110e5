"""Whether a conversation asks for one short answer, judged by English phrases.

When in doubt, it does not. Every repeat in a pattern is bounded, so no prompt makes one slow.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from coficot.answers import choice, infer_kind
from coficot.records import Message, text_of

CHARACTERS_READ = 1500
"""Characters read at each end of a message, where its instructions are."""

Intent = Literal["problem", "multiple_choice", "short_reply", "open_ended", "unclear"]

_DIAGRAM = re.compile(r"\[asy\].*?(?:\[/asy\]|\Z)", re.DOTALL)
_QUOTED = re.compile(r"\"[^\"\n]{24,1000}\"|“[^”]{24,1000}”|(?<!\w)'[^\n]{24,1000}'(?!\w)")


@dataclass(frozen=True)
class PromptText:
    """The parts of a conversation that say what is asked."""

    system: str
    question: str
    turns: int
    """Messages other than the system's."""

    @classmethod
    def of(cls, messages: Sequence[Message]) -> "PromptText":
        rules = [text_of(m) for m in messages if m["role"] in ("system", "developer")]
        question = next((text_of(m) for m in reversed(messages) if m["role"] == "user"), "")
        return cls(_both_ends("\n".join(rules)), _both_ends(question), len(messages) - len(rules))

    @cached_property
    def intent(self) -> Intent:
        if system := self.system and _instructions(self.system):
            # Under a classifier's system prompt, the user's turn is data, whatever it asks for.
            # Such a prompt states this first or last. In the middle, it is just one rule of many.
            if any(map(_wants_short_reply, (system.partition("\n\n")[0], system[-200:]))):
                return "short_reply"
            if _sets_another_job(system):
                return "open_ended"
        question = _instructions(self.question)
        if _wants_short_reply(question):
            return "short_reply"
        if self._is_exam_question:
            return "multiple_choice"
        if _is_open(question):
            return "open_ended"
        if CODE.search(question):
            return "problem" if RUNS_CODE.search(question) else "open_ended"
        return "problem" if self.is_problem else "unclear"

    @cached_property
    def is_problem(self) -> bool:
        stated = SUM_IN_WORDS.search(self.question)
        return bool(stated) or _is_problem(_instructions(self.question))

    @property
    def fixes_format(self) -> bool:
        """Whether the caller has said, or shown in earlier turns, anything of how to reply."""
        plain = self.turns == 1 and PLAIN_SYSTEM.fullmatch(self.system)
        _, asks, after_question = self.question.rpartition("?")
        adds_instruction = asks and after_question and self.intent == "problem"
        return bool(not plain or adds_instruction or FORMAT.search(self.question))

    @property
    def wants_json(self) -> bool:
        return bool(JSON.search(self.system) or JSON.search(self.question))

    @property
    def _is_exam_question(self) -> bool:
        """Lettered options, which are neither a list of tasks nor the asker's own dilemma."""
        if not choice.options(self.question):  # Far quicker to rule out than a kind is to guess.
            return False
        if infer_kind(self.question) != "choice" or len(SUBTASK.findall(self.question)) > 1:
            return False
        stem, *_, last_option = OPTION.split(_instructions(self.question)) * 2
        around = "\n".join([stem, *last_option.splitlines()[1:]])
        return not (COMPOSE.search(around) or OPINION.search(around))


def _both_ends(text: str) -> str:
    text = (
        text
        if len(text) <= 2 * CHARACTERS_READ
        else f"{text[:CHARACTERS_READ]}\n{text[-CHARACTERS_READ:]}"
    )
    return text.strip().replace("’", "'")


def _instructions(text: str) -> str:
    """Without quoted passages, diagrams' code, or requests to show the working."""
    return WORKING.sub("…", _QUOTED.sub("…", _DIAGRAM.sub("…", text)))


def _is_open(text: str) -> bool:
    return any(cue.search(text) for cue in (COMPOSE, OPINION, WONDERING))


def _sets_another_job(system: str) -> bool:
    """Whether the job is to translate or write code, say, even if the input is a problem."""
    jobs = (COMPOSE, CODE, TRANSFORMS)
    return any(job.search(system) for job in jobs) and not TUTOR.search(system)


def _wants_short_reply(text: str) -> bool:
    """What follows the instruction's own paragraph is data, unless it sets a further task."""
    cue = SHORT_REPLY.search(text) or CLASSIFY.search(text)
    if not cue:
        return False
    before, _, opening = text[: cue.end()].rpartition("\n\n")
    closing, _, after = text[cue.end() :].partition("\n\n")
    own = opening + closing
    wants_more = COMPOSE.search(before) or _is_open(own) or COMPOSE_NEXT.search(after)
    return not (wants_more or MANY_ANSWERS.search(own))


def _is_problem(question: str) -> bool:
    if BARE_SUM.fullmatch(question):
        return True
    formula, is_personal = FORMULA.search(question), PERSONAL.search(question)
    # Someone who asks first and then describes their situation wants advice.
    givens = question.rpartition("?")[0] if is_personal and "?" in question else question
    numbers = len(NUMBER.findall(givens))
    if ASKS_QUANTITY.search(question):
        is_story = not is_personal and STORY.match(question)
        return bool(formula) or numbers >= (1 if is_story else 2)
    is_told = STORY.match(question) and numbers >= 3
    return bool(not is_personal and QUESTION.search(question) and (formula or is_told))


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{p})" for p in patterns), re.IGNORECASE | re.MULTILINE)


_CLAUSE = r"(?:^[ \t>*#\d.)-]{0,8}|[.?!:;,…] {1,2}|[$\]}] {0,2}|\b(?:and|then|now|please|you) )"
_SENTENCE = r"(?:^[ \t>*#\d.)-]{0,8}|[.?!:] {1,2})"
_WITHIN = r"[^.?!\n]"

NUMBER = _any(
    r"\d{1,20}(?:[.,]\d{1,20}){0,6}",
    r"\b(?:two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w{3,5}teen|twenty|thirty"
    r"|forty|fifty|sixty|seventy|eighty|ninety|hundred|thousand|million|dozens?|half|twice|thrice"
    r"|double[sd]?|triple[sd]?|thirds?|quarters?|fourths?|fifths?)\b",
)
FORMULA = _any(
    r"\\[a-z]{2}|\\[(\[]|[√π∫²³]|\$[a-z(][^$\n]{0,80}\$|\d!(?= ?[?/=])",
    r"(?:\d|\b[a-z]|\)) ?(?:[+*×÷^=]| [-−/x] ) ?[-−]?(?:\d|[a-z]\b|\()",
    r"\b(?:square root|cube root|factorial|squared|cubed|prime|divisors|digits)\b",
    r"\b(?:radius|diameter|perimeter|hypotenuse|polygon|(?:pent|hex|oct)agon|diagonals|dice)\b",
    r"\b(?:area|volume) of an? (?:circle|square|cube|sphere)\b|\b(?:odd|even|positive) integers?\b",
)
BARE_SUM = re.compile(r"[\d\s.,()%]{1,40}[-−+*/×÷^x][-−+*/×÷^x\d\s.,()%]{1,400}=? ?\??")

_REWRITE_NUMBER = (
    r"\bwrite (?:it|\S{1,24}) (?:as an? (?:\w{1,12} )?(?:fraction|decimal|percent)|in the form)"
)
SUM_IN_WORDS = _any(
    _REWRITE_NUMBER,
    r"\bis \d[\d,]{0,20} (?:an? )?(?:prime|even|odd|divisible|perfect square|multiple|leap year)",
    r"\bwhich (?:number )?is (?:larger|bigger|greater|smaller|less)\b[^\n]{0,20}\d",
    r"\bconvert [-\d][\d.,/]{0,20} ?[\w°/ ]{0,30} (?:in)?to \w",
    r"\bin how many ways\b|\bwhat (?:comes|is) next\b[^\n]{0,30}\d|\bwhat day of the week\b",
    r"\A(?:the )?(?:square root|cube root|sum|product|factorial|gcd|lcm) of [^\n]{0,30}\d",
    r"\bhow many [^\n]{1,40} in the word\b",
    r"\bhow many \w{1,12} (?:are (?:there )?)?in \d",
)

# Harmless to a vote, and removed before the search for open-ended requests.
WORKING = _any(
    r"\b(?:explain|show|justify|describe|give|write|provide)(?: me| out| down)? (?:all )?"
    r"(?:your|the) (?:final )?(?:work|working|workings|reasoning|steps?|answers?|solution)\b"
    r"(?! (?:to|for|in) (?:python|java|c\b))",
    r"\bexplain (?:it )?step[- ]by[- ]step\b",
    _REWRITE_NUMBER,
    r"\bhelp me(?= (?:solve|calculate|work out))",
)

_MAKE = (
    r"(?:(?:briefly|kindly|just) )?"
    r"(?:write|rewrite|draft|compose|summari[sz]e|translate|explain|describe|discuss|compare"
    r"|create|generate|make (?:me|up|a|an|this|it)|produce|design|brainstorm|suggest|recommend"
    r"|invent|paraphrase|rephrase|proofread|edit|improve|polish|critique|review|justify|draw up"
    r"|analy[sz]e|implement|refactor|debug|fix|optimi[sz]e|build|plan|prove|show that|derive"
    r"|teach|elaborate|continue|shorten|role-?play|act as|come up with|help me|walk me|list"
    r"|outline|pretend|find (?:me|us)|complete the (?:function|story|code)|interpret|assess"
    r"|advise|convince|turn (?:this|it|these)|tell (?:me |us )?(?:a|an|about|more|why)"
    r"|give (?:me |us )?(?:an? |some |\d{1,3} )?(?:\w{1,12} )?"
    r"(?:ideas?|tips|examples?|advice|overview|summary|recipe|reasons?|ways|hint|feedback))"
    r"\b(?![:,] ?\$?\d| [AB12] (?:is|has|costs|charges|\$|\d))"
)
COMPOSE = _any(
    _SENTENCE + _MAKE,
    r"(?:[;,] |\b(?:(?:can|could|would|will) you|you to) )" + _MAKE,
    r"\b(?:and|then|also|now|please) " + _MAKE,
    r"\b(?:as|in|with) (?:the (?:form|style) of )?an? (?:\w{1,12} )?"
    r"(?:poem|haiku|sonnet|limerick|song|rap|essay)\b|\bin (?:verse|rhyme)\b|\btl;?dr\b",
)
COMPOSE_NEXT = _any(_SENTENCE + r"(?:then|also|next|finally|after that),? " + _MAKE)
OPINION = _any(
    r"\b(?:thoughts\?|(?:can't|help me) (?:decide|choose)|should i|i should"
    r"|do you (?:think|recommend|suggest)|would you (?:rather|recommend|pick|choose|suggest)"
    r"|your (?:opinion|thoughts|favou?rite|take|view)|for me\?|pros and cons"
    r"|any (?:tips|advice|ideas?|suggestions|thoughts)"
    r"|is (?:that|this|it) (?:normal|ok|safe|worth it))",
)
WONDERING = _any(
    _SENTENCE + r"(?:why|how (?:do|does|can|could|should|would|to|come))\b",
    r"\b(?:and|but) why\b|\bwhat(?:'s| is) wrong\b|\bbest way\b|\bshould we\b",
    r"\b(?:a good|the best|ideal) \w{1,20} (?:for|to)\b|\btake to (?:learn|become|get good)\b",
    r"\b(?:typically|usually|realistically|normally|generally) (?:cost|take|need|last)\b",
    r"\b(?:can|could|should) (?:i|we) (?:expect|afford|trust)\b|\bis (?:safe|healthy|reasonable)\b",
    r"\bwhat (?:does|do|did) [^.?!\n]{1,80} (?:mean|imply|tell us)\b|\bwhat happen(?:s|ed)\b",
    r"\b(?:significance|meaning|history|causes?|consequences|importance|intuition) (?:of|behind)\b",
)
CODE = _any(
    r"```(?!math|latex)|^\s{0,12}(?:def|import|from \S{1,40} import|#include|public class) ",
    r"\b(?:python|java(?:script)?|typescript|\w{0,8}sql\w{0,3}|regex|bash|powershell|rust|golang"
    r"|haskell|kotlin|scala|php|matlab|numpy|postgres|html|css|docker|excel|traceback|query"
    r"|schema|api|algorithm|an array|pseudocode|(?:the|my|this) (?:code|script))\b",
    r"\bc(?:\+\+|#)|\bin (?-i:C|R|Go|Ruby|Swift)\b(?! ?[=$])|\bcreate table\b|\w\(\)|\);|=>",
    r"\bselect\b[^\n]{1,200}\bfrom \w{1,40}(?:;| where)|\b[a-z]{2,20}_[a-z]{2,20}\(",
    r"\b\w{3,30}\((?:\w{2,30}, ){2}",
)
RUNS_CODE = _any(r"\bwhat (?:does|will|would) " + _WITHIN + r"{1,40}\b(?:print|output|return)\?")

_SHORT = (
    r"(?:final |correct |single |one |whole |numeric(?:al)? |option |class |category |sentiment )"
    r"{0,2}(?:label|letter|number|digit|integer|word|categor(?:y|ies)|class|option|choice|answer"
    r"|value|result|date|year|name|score|rating|amount|total|intent|sentiment|\w{1,12} (?:name"
    r"|number|address|id)|(?:zip|country|postal|status|language) code)\b(?! (?:of (?:words|lines)"
    r"|limit|count))"
)
_LABEL = r"[\"'`*]{0,2}[\w-]{1,24}(?: [\w-]{1,24})?[\"'`*]{0,2}"
SHORT_REPLY = _any(
    r"\b(?:reply|respond|answer|return|output|give|print|provide|say|state)(?: me)?"
    r"(?: (?:with|using|in))? (?:only|just|exactly|nothing but)(?: with)? (?:the |a |an )?"
    + _SHORT,
    r"\b(?:only|just) (?:(?:reply|respond|answer) with|return|output|give) (?:the |an? )" + _SHORT,
    _SENTENCE + rf"(?:(?:only|just) (?:the|a) {_SHORT}|{_SHORT} only(?:[.,:!]|$))",
    rf"\b(?:with|give|output|return) (?:the|a) {_SHORT} (?:only|alone|and nothing)",
    r"\b(?:reply|respond|answer) (?:with|in|using) (?:a single|one) (?:word|letter|number|digit)\b",
    r"\b(?:reply|respond|answer) with (?:the|a|one) (?:\w{1,12} )?(?:letter|label|number)\b",
    r"\bone[- ]word(?: answer| only|\.)|\byes ?(?:or|/) ?no\b|\btrue ?(?:or|/) ?false\b",
    r"\b(?:reply|respond|answer|output|return|say)(?: only)?(?: with)?(?: only| exactly| either)?"
    rf"(?: one of:?|:)? {_LABEL}(?:, {_LABEL}){{0,12}},? or {_LABEL}(?: only)?(?:[.:]|$)",
)
CLASSIFY = _any(
    r"\b(?:classify|categori[sz]e|label)\b(?>[^\n]{0,120}?(?:\b(?:as|into)\b|[:(]))[^\n]{1,160}?"
    r"(?:\bor\b|,[^\n]{1,40},|\w/\w)",
    r"\b(?:tag|classify|label|assign|route)\b[^\n]{0,80}\bone of\b[^\n]{0,80},",
    r"^(?:sentiment|label|category|intent|topic) ?\(\w{1,20}(?:/|, | or )\w",
    r"\bclassify the (?:sentiment|intent|topic|language|tone)\b",
    r"\bpositive,? (?:(?:or )?neutral,? )?(?:or )?negative\b|\bspam or (?:not|ham)\b",
)
MANY_ANSWERS = _any(
    r"\b(?:classify|categori[sz]e|label|tag|rate|mark|for|answer) (?:each|every|all|these)\b"
    r"(?! (?:ticket|message|input|review|email|request)\b)",
    r"\b(?:one per line|(?:each|every) on (?:its|a)|comma[- ]separated|as a (?:list|table))\b",
)

OPTION = re.compile(r"(?<!\w)\(?[A-Ja-j][.):] ")
SUBTASK = _any(r"\b[a-d][.)] (?:write|explain|describe|list|discuss|prove|give|state|compare)\b")

_QUANTITY = (
    r"(?:percent(?:age)?|fraction|number|total|sum|product|value|average|mean|median|probability"
    r"|chance|odds|area|volume|perimeter|length|width|height|distance|speed|cost|price|profit"
    r"|ratio|remainder|difference|age|time|date|day|weight|mass|amount|rate|change|balance|score"
    r"|angle|radius|slope|integer|root|divisor|multiple|factor|term|digit|derivative|integral"
    r"|earning|salary|income|bill|measure|size|capacity|worth|acceleration|velocity|force|energy"
    r"|current|interest|discount|tip)s?\b"
)
_MATHS = r"(?:[-−$\\(√\d]|\w{1,12}\(|[b-hj-z]\b)"
ASKS_QUANTITY = _any(
    r"\bhow (?:many|much|long|far|old|fast|tall|high|wide|deep|heavy|thick|big|large)\b",
    _CLAUSE + r"(?:calculate|compute|work out)\b",
    # These verbs count only with a mathematical object: one can also "find" a bug.
    _CLAUSE + r"(?:solve|evaluate|simplify|figure out|determine|find|express|factor(?:i[sz]e)?"
    r"|expand|round|multiply|divide|subtract|add|integrate|differentiate|enter)"
    rf"(?: for| all(?: real)?)?(?::?\s{{1,2}}{_MATHS}| (?:the|all|its|his|her|their) "
    rf"(?:[\w'-]{{1,20}} ){{0,3}}(?:{_QUANTITY}|equation|expression|system|solution|\$))",
    rf"\bwhat(?:'?s| is| was| are| does) {_MATHS}",
    rf"\b(?:what|which)(?:'?s)? (?:[\w'$-]{{1,20}} ){{0,5}}{_QUANTITY}",
    r"\bwhat \w{1,12} is that\?|\bwhat is it now\?|\bmaths? (?:word )?problem\b",
    r"\bwhat is the (?:least|greatest|smallest|largest|\d{1,9}(?:st|nd|rd|th))\b",
    r"\b(?:find|simplify|convert|evaluate|solve|determine)\b[^.?!\n]{0,80}(?:\\[a-z(\[]|\$[a-z(])",
)
STORY = re.compile(r"[^.?!\d]{0,200}\d[^?]{0,400}[.,] ")
"""A figure is stated before anything is asked."""
QUESTION = _any(
    r"(?:^|[.,:$] {1,2}|\b(?:for|at|in|on|by) )(?:what|how|who|which|when)\b"
    + _WITHIN
    + r"{1,200}\?\s{0,9}\Z"
)
PERSONAL = _any(r"\b(?:i|i'm|i've|i'd|my|me|we|we're|our)\b")

FORMAT = _any(
    r"\b(?:reply|respond|response|answer|output|format|return|only|nothing|without|explain"
    r"|explanation|steps?|show|brief(?:ly)?|concise(?:ly)?|short|quick(?:ly)?|sentences?|json|xml"
    r"|yaml|markdown|latex|table|bullets?|words?|don't|do not|just|english|french|spanish)\b",
    r"\\boxed|####|<\w{1,20}>|^(?:A|Solution):\s{0,9}\Z",
)
JSON = _any(r"(?<!not )\b(?:in|as|with|return|output|only) (?:an? )?(?:valid |single )?json\b")
TRANSFORMS = _any(r"\b(?:converts?|turns?|transforms?|translat\w{1,3}|rewrites?|quer(?:y|ies))\b")
TUTOR = _any(r"\b(?:maths?|mathematic\w{1,4}|arithmetic|solve)\b")
PLAIN_SYSTEM = re.compile(
    r"(?:you are an? (?:helpful|math|maths|helpful math) (?:ai )?(?:assistant|tutor)\.?)?", re.I
)
