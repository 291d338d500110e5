"""A solver's live models and scorers, and which scorers a strategy gets."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from coficot.backends.adapters import UserGenerator, UserScorer
from coficot.backends.base import Backend, Capabilities, Identity, ScoringBackend
from coficot.backends.local import DEFAULT_MODEL, LocalGenerator, LocalSettings
from coficot.backends.local.settings import FIRST_DEFAULT_MODEL
from coficot.backends.metering import LanguageModel
from coficot.backends.prices import Prices
from coficot.backends.probe import SHIPPED, Probe, ProbedGenerator
from coficot.backends.remote import RemoteGenerator, ServerSettings
from coficot.backends.rewards import outcome_model, step_model
from coficot.errors import InputError
from coficot.method.protocols import Generator, ScorerCapabilities
from coficot.method.token_scorers import ProbeScorer, TokenConfidence
from coficot.solver.method_settings import MethodSettings
from coficot.solver.model_settings import OtherModel, PanelMember, SameModel
from coficot.solver.named_strategies import ChosenStrategy
from coficot.solver.panel import LivePanel
from coficot.solver.settings import Settings, panel_of

ScorerRole = Literal["orm", "prm"]

DEFAULT_MODEL_STEP_CUTS = (3, 5)
"""Eq. 8's tertiles of its predictions, from benchmarks/study/step_prediction.py."""
_BUILT_IN = {"confidence": TokenConfidence.capabilities, "probe": ProbeScorer.capabilities}


@dataclass(frozen=True, slots=True)
class ScorerChoice:
    names: dict[ScorerRole, str]
    """The scorers that the strategy will use."""
    method: MethodSettings
    """With the settings that depend on the scorers filled in."""
    strategy: ChosenStrategy
    defaults: frozenset[str]
    """The roles whose scorers lead to further calls although nobody named them."""
    of_chains: ScorerCapabilities
    of_steps: ScorerCapabilities


class ModelSet:
    def __init__(self, settings: Settings, generator: Generator | None = None) -> None:
        self._settings, self._has_generator = settings, generator is not None
        models, server, local = settings.models, settings.server, settings.local
        self.probe = _find_probe(settings) if generator is None else None
        """Attached whatever the strategy, so that all strategies share their samples."""
        self._name_of_writer = (
            models.model if server.base_url else embedded_model(settings, self.probe)
        )
        self.writer = (
            _language_model(self._name_of_writer, server, local, settings.prices, self.probe)
            if generator is None
            else LanguageModel(
                _as_backend(generator, server), settings.prices, server.retries, server.extra_body
            )
        )
        self._main, self._members = self.writer, dict[str, LanguageModel]()
        self._backends = [(self._name_of_writer, server, self.writer)]
        if not models.model and (members := self.members(settings)):
            self.writer = replace(next(iter(members.values())), member=None)
        self.judge = self._other(models.judge) if models.judge else self.writer
        self.stronger = self._other(models.escalate) if models.escalate else None

        self.scorers: dict[ScorerRole, ScoringBackend] = {}
        """Reward models and the user's own. The built-in ones are made for each question."""
        self._add_scorer("orm")
        self._add_scorer("prm")

    @property
    def language_models(self) -> list[LanguageModel]:
        judge = None if self.judge is self.writer else self.judge
        models = (self.writer, *self.members(self._settings).values(), judge, self.stronger)
        return list({id(model.backend): model for model in models if model}.values())

    def members(self, settings: Settings) -> dict[str, LanguageModel]:
        """The models of a question's panel, by the members' names."""
        panel = settings.panel
        for name, member in panel.items():
            if name not in self._members:
                prices = member.prices(settings.prices)
                self._members[name] = replace(
                    self._model_of(name, member), prices=prices, member=name
                )
        return {name: self._members[name] for name in panel}

    async def open_panel(self, settings: Settings) -> LivePanel | None:
        members = self.members(settings)
        return await LivePanel.open(settings, members) if members else None

    async def open(self, settings: Settings) -> Identity:
        """Load or reach the model that answers, or the panel's first member that is up."""
        panel = await self.open_panel(settings)
        return panel.identities[panel.first] if panel else await self.writer.backend.open()

    def choose_scorers(self, settings: Settings, probe_fits: bool = True) -> ScorerChoice:
        method, strategy = settings.method, self._with_fitted_cuts(settings)
        orm, prm = self._name("orm", method, probe_fits), self._name("prm", method, probe_fits)
        if method.step_feedback == "self":
            prm = "self"
        if prm == "rollouts" and method.outcome_from == "steps":
            raise InputError(
                "`rollouts` cannot rank chains, since agreeing with one greedy answer would then "
                "pass for confidence; leave out `outcome_from`, or choose another `prm`."
            )
        # A PRM that the user chose ranks chains better than no scorer at all.
        can_rank = self.is_chosen("prm") and prm != "rollouts"
        from_steps = method.outcome_from == "steps" or (orm == "none" and can_rank)
        names: dict[ScorerRole, str] = {}
        if settings.scores_chains and not from_steps:
            names["orm"] = orm
        if strategy.scores_steps or (settings.scores_chains and from_steps):
            names["prm"] = prm
        of_steps = self._capabilities("prm", prm)
        resolved: dict[str, Any] = {"outcome_from": "steps" if from_steps else "orm"}
        if not probe_fits:
            # What was calibrated on the probe's scores says nothing of another scorer's.
            with_probe = self.choose_scorers(settings).names
            if with_probe.get("prm" if from_steps else "orm") == "probe":
                resolved |= {"score_map": None, "confidence_map": None}
            if with_probe.get("prm") == "probe" and "flagging" in strategy.parameters:
                strategy = strategy.changed(flagging=None)
        is_default = {
            "orm": orm == "self" and self.judge is self.writer and not from_steps,
            "prm": not from_steps and method.step_feedback != "self",
        }
        return ScorerChoice(
            names={role: name for role, name in names.items() if name != "none"},
            method=method.model_copy(update=resolved),
            strategy=strategy,
            defaults=frozenset(r for r in names if is_default[r] and not self.is_chosen(r)),
            of_chains=of_steps if from_steps else self._capabilities("orm", orm),
            of_steps=of_steps,
        )

    def unpriced(self, settings: Settings) -> list[str]:
        """The roles of the servers' models that have no prices, where another model has."""
        roles = {"model": self.writer, "judge": self.judge, "escalate": self.stronger}
        if self.judge is self.writer:
            del roles["judge"]
        roles |= {f"members.{name}": own for name, own in self.members(settings).items()}
        priced = {role for role, own in roles.items() if own and own.prices.price_input is not None}
        return [r for r, own in roles.items() if priced and r not in priced and own and own.remote]

    def price_warning(self, settings: Settings) -> str | None:
        roles = ", ".join(f"`{role}`" for role in self.unpriced(settings))
        return f"The cost leaves out {roles}, for lack of prices." if roles else None

    @property
    def has_python_objects(self) -> bool:
        """Whether some of the code was given as an object, and not named."""
        code = self._settings.code.values()
        return self._has_generator or any(own.root is None for own in code)

    async def aclose(self) -> None:
        models = (*self.language_models, *(model for *_, model in self._backends))
        for backend in {id(model.backend): model.backend for model in models}.values():
            await backend.aclose()
        for scorer in self.scorers.values():
            await scorer.aclose()

    def _with_fitted_cuts(self, settings: Settings) -> ChosenStrategy:
        strategy = settings.strategy
        is_default = self._name_of_writer == DEFAULT_MODEL and not self._has_generator
        if is_default and not settings.panel and strategy.parameters.get("step_cuts", ()) is None:
            return strategy.changed(step_cuts=DEFAULT_MODEL_STEP_CUTS)
        return strategy

    def _add_scorer(self, role: ScorerRole) -> None:
        settings = self._settings
        if code := settings.code.get(role):
            self.scorers[role] = UserScorer(code.value, code.name, code.digest)
        elif settings.models.names_reward_model(role):
            name, model = (
                getattr(settings.models, role),
                outcome_model if role == "orm" else step_model,
            )
            self.scorers[role] = model(name, settings.rewards, settings.local, settings.server)

    def _capabilities(self, role: ScorerRole, name: str) -> ScorerCapabilities:
        if name != "self" and role in self.scorers:
            return self.scorers[role].capabilities
        return _BUILT_IN.get(name, ScorerCapabilities())

    def is_chosen(self, role: ScorerRole) -> bool:
        return role in self.scorers or getattr(self._settings.models, role) not in ("auto", "none")

    def _name(self, role: ScorerRole, method: MethodSettings, probe_fits: bool) -> str:
        if code := self._settings.code.get(role):
            return code.name
        name: str = getattr(self._settings.models, role)
        if name != "auto" and (probe_fits or name != "probe"):
            return name
        if role == "prm" and not method.repair_by_default and method.outcome_from == "orm":
            return "none"
        # A judge that was named for its rollouts is not also asked for a verdict on each chain.
        if self.judge is not self.writer and self._settings.models.prm != "rollouts":
            return "self"
        capabilities = self.writer.backend.capabilities
        panel = panel_of(self._settings.models, method).values()
        if len(panel) > 1 and not all(isinstance(member, SameModel) for member in panel):
            capabilities = Capabilities()  # Two models' token confidences cannot be compared.
        if capabilities.logits:
            if role == "prm" and method.outcome_from == "orm":
                return "rollouts"  # Of those measured, it finds a first error most often.
            return "probe" if probe_fits and self.probe and self.probe.is_proven else "confidence"
        if method.self_verify:
            return "self"
        return "confidence" if capabilities.logprobs else "none"

    def _model_of(self, name: str, member: PanelMember) -> LanguageModel:
        """Members share what they can: a loaded model, or a server's limit on calls in flight."""
        if isinstance(member, SameModel) or (self._has_generator and not member.base_url):
            return self._main
        name, server = member.model or name, member.server(self._settings.server)
        neighbours = {known: model for known, own, model in self._backends if own == server}
        if name in neighbours:
            return neighbours[name]
        local = self._settings.local.model_copy(update={"revision": None})
        model = _language_model(name, server, local, member)
        if model.remote and (
            near := next((m.remote for m in neighbours.values() if m.remote), None)
        ):
            model.remote.connection = near.connection
        self._backends.append((name, server, model))
        return model

    def _other(self, other: OtherModel) -> LanguageModel:
        settings = self._settings
        server = other.server(settings.server)
        # `revision` names a commit of the first model.
        local = settings.local.model_copy(update={"revision": None})
        name = other.model or (self._name_of_writer if other.base_url is None else None)
        return _language_model(name, server, local, other)


def embedded_model(settings: Settings, probe: Probe | None = None) -> str:
    """With no model named, a probe keeps the model that it belongs to."""
    return settings.models.model or (probe.scope.model if probe else DEFAULT_MODEL)


def _language_model(
    name: str | None,
    server: ServerSettings,
    local: LocalSettings,
    prices: Prices,
    probe: Probe | None = None,
) -> LanguageModel:
    remote = RemoteGenerator(name, server) if server.base_url else None
    backend = remote or _embedded(name or DEFAULT_MODEL, local, probe)
    return LanguageModel(backend, prices, server.retries, server.extra_body, remote)


def _embedded(name: str, local: LocalSettings, probe: Probe | None) -> Backend:
    if probe and probe.scope.model == name:
        return ProbedGenerator(name, local, probe)
    return LocalGenerator(name, local)


def _as_backend(generator: Generator, server: ServerSettings) -> Backend:
    if isinstance(generator, Backend):
        return generator
    if not hasattr(generator, "generate"):
        raise InputError("`generator` needs a `generate` method; to name a model, use `model`.")
    return UserGenerator(generator, Capabilities(logprobs=server.logprobs))


def _find_probe(settings: Settings) -> Probe | None:
    """The named file, else the shipped one, if a scorer may come to use it."""
    models = settings.models
    scorers = {models.orm, models.prm}
    if settings.server.base_url or not scorers & {"probe", "auto"}:
        return None
    if models.probe:
        probe = Probe.read(Path(models.probe).expanduser())
    elif models.model == FIRST_DEFAULT_MODEL or (not models.model and "probe" in scorers):
        probe = Probe.read(SHIPPED)
    else:
        return None
    return probe if probe.is_proven or "probe" in scorers else None
