"""A command's `--help`, with the few options that a newcomer needs first and the rest by topic."""

from typing import Any

from typer.core import TyperCommand

_FIRST = {
    "run": "out prompt labels schema gold suggest draw max-error base-url model",
    "label": "out config prompt labels port base-url model",
    "solve": "base-url model strategy effort json",
    "serve": "base-url model port keys profiles",
    "eval": "out strategy preset k sample base-url model",
    "replay": "strategy k shuffles",
    "calibrate": "out sample k base-url model",
    "steps": "out prm sample base-url model",
    "doctor": "base-url model",
}
_TOPICS = {
    "The answer": "prompt labels multi-label scale schema vote-on evidence swap kind extract",
    "People's answers": "gold examples suggest draw max-error min-recall reference-rows "
    "baseline corrections keep-corrections",
    "Checks": "check compare database show-values tests",
    "Files and rows": "job store redo prefix sheet encoding limit sample question-column "
    "answer-column id-column choices-column pool",
    "Models": "base-url model system-prompt reasoning-effort panel escalate embedder",
    "Sampling": "strategy k effort direct direct-first max-tokens temperature seed seeds spare",
    "Scorers": "orm prm judge",
    "Cost and speed": "estimate cap-tokens cap-money budget-tokens budget-calls budget-money "
    "budget-seconds concurrency batch ray workers",
    "General": "config set json help",
}
_OWN = "More options"


class GroupedCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        records = {
            max(param.opts, key=len).removeprefix("--"): (param.param_type_name, record)
            for param in self.get_params(ctx)
            if (record := param.get_help_record(ctx))
        }
        arguments = [name for name, (kind, _) in records.items() if kind == "argument"]
        topics = {title: names.split() for title, names in _TOPICS.items()}
        own = [name for name in records if not any(name in names for names in topics.values())]
        first = _FIRST.get(self.name or "", " ".join(records)).split()
        for title, names in {"Arguments": arguments, "Options": first, _OWN: own, **topics}.items():
            if shown := [records.pop(name)[1] for name in names if name in records]:
                with formatter.section(title):
                    formatter.write_dl(shown)
