"""Panels for a user with one model. The first member of each is that model as it answers alone."""

from coficot.method.prompts import Prompts
from coficot.solver.model_settings import SameModel

_THEN_STEPS = '"Step 1:", "Step 2:" and so on. Then end with "The answer is" and {form}.'
_THEN_ANSWER = 'Then end with a line of "Answer:" and {form}.'

_PROMPTS = {
    "prompt-steps": SameModel(),
    "prompt-facts": SameModel(
        prompts=Prompts(
            solve="First list what is given, and say exactly what is asked. Then work it out in "
            f"short steps, each on its own line: {_THEN_STEPS}",
            reason=f"Quote the words that decide it, and say in a sentence why. {_THEN_ANSWER}",
        )
    ),
    "prompt-backwards": SameModel(
        prompts=Prompts(
            solve="Start from what is asked: say what you need in order to find it, and then find "
            f"each of those things, each on its own line: {_THEN_STEPS}",
            reason="Name the two likeliest answers, and say in a sentence what rules one out. "
            + _THEN_ANSWER,
        )
    ),
}
_ORDERS = {f"order-{places + 1}": SameModel(rotation=places) for places in range(4)}

BUILT_IN_MEMBERS = _PROMPTS | _ORDERS
BUILT_IN_PANELS = {"prompts": [*_PROMPTS], "orders": [*_ORDERS]}
