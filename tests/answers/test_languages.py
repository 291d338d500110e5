import pytest

from coficot.answers import infer_kind, language_of
from coficot.method.prompts import PromptBuilder, Prompts
from coficot.records import Task


@pytest.mark.parametrize(
    ("code", "question"),
    [
        ("de", "Was kosten 4 Hefte in der Stadt, wenn eines 2 Euro kostet?"),
        ("fr", "Lequel est un métal ?"),
        ("es", "¿Cuánto es 2+2?"),
        ("pt", "Uma caixa tem seis filas. Quantos potes há?"),
        ("ru", "Сколько всего банок?"),
        ("uk", "Скільки це коштує?"),
        ("ja", "箱に瓶が全部で何個ありますか。"),
        ("zh", "求 $\\frac{x}{2} = 3$ 的解。"),
        ("th", "มีกี่ขวด"),
        ("und", "Mennyi kettő meg három összege?"),
        ("en", "17 * 23"),
        ("en", "What does 你好 mean?"),
        ("en", "Who wrote Les Misérables?"),
        ("en", "Los Angeles vs Las Vegas: bigger?"),
        ("en", "Solve αβ + γδ = 1"),
        ("en", "Translate to English: Der Hund ist groß und die Katze ist klein"),
    ],
)
def test_the_language_is_found(code, question):
    assert language_of(question).code == code


def test_a_question_that_asks_how_many_wants_a_number_without_holding_one():
    assert infer_kind("Une caisse a six rangées de sept pots. Combien de pots ?") == "number"
    assert infer_kind("Welcher Stoff ist ein Metall?") == "text"


def prompt(question, **templates):
    builder = PromptBuilder(Task.ask(question), "number", templates=Prompts(**templates))
    return builder.problem[-1]["content"]


def test_only_the_default_prompt_for_another_language_names_the_language():
    assert prompt("How many are there?").endswith('"The answer is" and the number.')
    assert "Write the steps in German" in prompt("Wie viele sind es?")
    assert "in the question's language" in prompt("Mennyi kettő meg három összege?")
    assert prompt("Wie viele sind es?", solve="Rechne.") == "Wie viele sind es?\n\nRechne."
