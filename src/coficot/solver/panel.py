"""One question's panel on live models: who is up, and what each member writes with."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from coficot.answers.choice import with_options_rotated
from coficot.backends.base import Identity
from coficot.backends.ledger import Ledger
from coficot.backends.metering import LanguageModel
from coficot.errors import BackendError, CoficotError
from coficot.method.panel import Panel
from coficot.method.prompts import PromptBuilder, extended
from coficot.method.sampling import ChainWriter, PanelSampler
from coficot.records import MemberSummary
from coficot.solver.builders import build_members
from coficot.solver.model_settings import PanelMember, SameModel
from coficot.solver.settings import Settings

OUTAGE_SECONDS = 30.0
"""For so long after a member fails, questions do without it rather than wait for its retries."""


@dataclass
class LivePanel:
    settings: Settings
    models: Mapping[str, LanguageModel]
    identities: dict[str, Identity] = field(default_factory=dict)
    """Of the members that were up at the start, in the given order."""
    left_out: dict[str, CoficotError] = field(default_factory=dict)
    copies: list[str] = field(default_factory=list)
    """The members that would ask the very same of the same model as an earlier one."""

    @classmethod
    async def open(cls, settings: Settings, models: Mapping[str, LanguageModel]) -> "LivePanel":
        """It is an error only if no member is up."""
        panel, now = cls(settings, models), time.monotonic()
        outages = {
            name: m.outage[1] for name, m in models.items() if m.outage and now < m.outage[0]
        }
        if len(outages) < len(models):
            panel.left_out |= outages
        asked = [name for name in models if name not in panel.left_out]
        opening = (models[name].backend.open() for name in asked)
        for name, opened in zip(
            asked, await asyncio.gather(*opening, return_exceptions=True), strict=True
        ):
            if isinstance(opened, BackendError):
                panel.leave_out(name, opened)
            elif isinstance(opened, BaseException):
                raise opened
            else:
                panel.identities[name] = opened
        if not panel.identities:
            raise panel.left_out[asked[0]]
        return panel

    @property
    def first(self) -> str:
        """The member that does what only one can: repairs, the triage, and verifying."""
        return next(iter(self.identities))

    @property
    def notes(self) -> list[str]:
        notes = [f"The member {name} is left out. {why}" for name, why in self.left_out.items()]
        if self.copies:
            notes.append(
                f"Not asked, as each is the same as an earlier member: {', '.join(self.copies)}."
            )
        return notes

    def leave_out(self, name: str, error: CoficotError) -> None:
        self.left_out.setdefault(name, error)
        if isinstance(error, BackendError) and not error.blames_request:
            self.models[name].outage = time.monotonic() + OUTAGE_SECONDS, error

    def sampler(
        self, shared: PromptBuilder, writer: Callable[[LanguageModel, PromptBuilder], ChainWriter]
    ) -> PanelSampler:
        prompts = self._distinct({name: self._prompts(name, shared) for name in self.identities})
        up = {name: own for name, own in self.settings.panel.items() if name in prompts}
        writers = {name: writer(self.models[name], prompts[name]) for name in up}
        members = [
            replace(member, limit=1) if writers[member.name].is_greedy else member
            for member in build_members(up, self.settings.prices, shared.prompt_tokens)
        ]
        return PanelSampler(
            Panel(members, 2 if shared.task.swapped else 1), writers, self.leave_out
        )

    def summaries(self, ledger: Ledger) -> tuple[MemberSummary, ...]:
        return tuple(
            MemberSummary(
                name,
                identity.model if (identity := self.identities.get(name)) else None,
                member.weight,
                ledger.paid.member_costs.get(name),
                name in self.left_out,
            )
            for name, member in self.settings.panel.items()
        )

    def _distinct(self, prompts: Mapping[str, PromptBuilder]) -> dict[str, PromptBuilder]:
        """Without copies, whose agreement would pass for that of two members."""
        seen = []
        for name, own in prompts.items():
            if (asked := (id(self.models[name].backend), own.problem, own.sampling)) in seen:
                self.copies.append(name)
            seen.append(asked)
        return {name: own for name, own in prompts.items() if name not in self.copies}

    def _prompts(self, name: str, shared: PromptBuilder) -> PromptBuilder:
        member, names = self.settings.panel[name], [*self.models]
        # Alone on its model, a member gives that model's own samples. Two must not share seeds.
        backend = self.models[name].backend
        twins = sum(self.models[other].backend is backend for other in names[: names.index(name)])
        sampling = member.model_dump(
            include={"temperature", "top_p", "max_tokens"}, exclude_none=True
        )
        templates = member.prompts.model_dump(exclude_unset=True) if member.prompts else {}
        return replace(
            _rotated(shared, member),
            defaults=replace(shared.defaults, **sampling),
            templates=shared.templates.model_copy(update=templates),
            system_prompt=member.system_prompt or shared.system_prompt,
            run_seed=shared.run_seed + (twins << 32),
        )


def _rotated(prompts: PromptBuilder, member: PanelMember) -> PromptBuilder:
    if not (isinstance(member, SameModel) and member.rotation and prompts.kind == "choice"):
        return prompts
    task = prompts.task
    question = with_options_rotated(task.question, member.rotation)
    return replace(prompts, task=replace(task, messages=extended(task.messages, question, True)))
