"""What a request may name as its model: the upstream's models, and the operator's profiles."""

import random
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any

from coficot.backends.budget import Budget
from coficot.backends.local import LocalSettings
from coficot.backends.metering import LanguageModel
from coficot.backends.remote import ServerSettings
from coficot.backends.rewards import RewardSettings
from coficot.errors import InputError
from coficot.jobs.job_file import with_saved
from coficot.jobs.prompt import RowPrompt
from coficot.jobs.settings import split_settings
from coficot.server.errors import ApiError
from coficot.server.options import ServeOptions
from coficot.server.prompting import prompt_of
from coficot.server.protocols.adapter import ApiRequest, Options, validated
from coficot.server.saved_jobs import ServedJob
from coficot.solver.built_in_panels import BUILT_IN_PANELS
from coficot.solver.config_file import layered
from coficot.solver.method_settings import MethodSettings
from coficot.solver.model_set import ModelSet
from coficot.solver.settings import PER_QUESTION, Settings
from coficot.solver.solver import Solver, models_of, settings_of

VARIANTS = ("@effort=low", "@effort=high", "@route=vote", "@route=pass")
"""Listed for clients that choose a model from a menu."""

_ONLY_OPTIONS = {"route", "fixed_format", "trace"}
_NOT_SETTINGS = {*_ONLY_OPTIONS, "temperature", "kind"}
"""Of a request's options. The last two go into its task."""
_CONNECTION = {"base_url", "api_key", "headers", "concurrency", "timeout"}
_LOADING = {
    "model",
    "probe",
    "panel",
    "members",
    *ServerSettings.model_fields,
    *LocalSettings.model_fields,
}


@dataclass(frozen=True)
class Profile:
    """The settings and the models behind one name."""

    settings: Settings
    models: ModelSet
    name: str | None = None
    """`None` for the operator's own model, which also takes the requests that name no other."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Defaults for a request's options."""
    members: Set[str] = frozenset()
    """Further names that a request's panel may have."""
    prompt: RowPrompt | None = None
    job: ServedJob | None = None

    @cached_property
    def unpriced(self) -> list[str]:
        return self.models.unpriced(self.settings)

    async def upstream_model(self, settings: Settings | None = None) -> str:
        """Of a vote under these settings, or else of a request that passes through."""
        models = self.models
        return (await (models.open(settings) if settings else models.writer.backend.open())).model

    def settings_for(self, request: ApiRequest) -> Settings:
        """With the changes that a request may make."""
        operators = self.settings
        if request.n == 1 and not request.options.model_fields_set:
            return operators
        changes = request.options.model_dump(
            exclude=_NOT_SETTINGS, exclude_none=True, by_alias=True
        )
        most_chains = int(operators.given.get("k") or MethodSettings.model_fields["k"].default)
        for name in changes.keys() & {"k", *Budget.model_fields}:
            cap = most_chains if name == "k" else getattr(operators.budget, name)
            if cap is not None and changes[name] > cap:
                raise _over_cap(f"coficot.{name}", cap)
        if request.n > most_chains:
            raise _over_cap("n", most_chains)
        settings = operators.override(changes)
        self._check_members(settings.method.panel or ())
        return settings

    def _check_members(self, names: Sequence[str]) -> None:
        own = self.settings
        known = {*own.panel, *own.models.members, *BUILT_IN_PANELS, *self.members}
        known |= {own.models.model} if own.models.model else set()
        if unknown := [name for name in names if name not in known]:
            choices = ", ".join(sorted(known))
            message = f"There is no member {unknown[0][:100]!r}; choose from {choices}."
            raise ApiError(message, 404, "coficot.panel", "model_not_found")


class Catalog:
    def __init__(self, solver: Solver, options: ServeOptions) -> None:
        settings, self._job = settings_of(solver), options.job.model_dump(exclude_unset=True)
        prompt = prompt_of(options.job, settings)
        self.default = Profile(
            settings, models_of(solver), members=frozenset(options.models), prompt=prompt
        )
        self._is_closed, self._profiles = bool(options.models), options.profiles
        self._named: dict[str, Profile] = {}
        for name in options.models:
            alone = {"panel": [name]} if self.default.settings.panel else {}
            self._add(name, {"model": name, "route": "auto", **alone})
        if own := self.default.settings.models.model:
            self._named[own] = self.default
        for name, table in options.profiles.items():
            try:
                self._add(name, {"route": "vote", **table})
            except (InputError, ApiError) as error:
                cause = error.message if isinstance(error, ApiError) else error
                raise InputError(f"In the profile [{name}]: {cause}") from None

    @property
    def model_sets(self) -> list[ModelSet]:
        return list(dict.fromkeys(p.models for p in (self.default, *self._named.values())))

    def find(self, name: str) -> Profile:
        if profile := self._named.get(name):
            return profile
        if name and self._is_closed:
            message = f"There is no model {name[:100]!r}; choose from {', '.join(self._named)}."
            raise ApiError(message, 404, "model", "model_not_found")
        return self.default

    def check_name(self, name: str, answering: str) -> list[str]:
        """Notes for a request that names no profile where there are some.

        Apps that cannot change their model's name still get an answer, but a slip gets none.
        """
        if not (name and self._profiles) or name in self._named or name == answering:
            return []
        folded = {profile.casefold(): profile for profile in self._profiles}
        for near in get_close_matches(name.casefold(), folded, 1, cutoff=0.75):
            message = (
                f"There is no model {name[:100]!r}; did you mean the profile {folded[near]!r}?"
            )
            raise ApiError(message, 404, "model", "model_not_found")
        choices = ", ".join(self._profiles)
        return [f"{name[:100]!r} is none of the profiles ({choices}), so the plain model answered."]

    def warnings(self) -> Iterator[str]:
        """About costs that would be wrong."""
        base = self.default.settings
        for profile in {p.name: p for p in (self.default, *self._named.values())}.values():
            where = f"In [{profile.name}], " if profile.name else ""
            if profile.unpriced and (not where or profile.unpriced != self.default.unpriced):
                yield (
                    f"{where}`{'`, `'.join(profile.unpriced)}` has no prices, so a request that "
                    "uses it has no `cost`; give it price_input and price_output, even if 0."
                )
            model, own = profile.settings.models.model, self._profiles.get(profile.name or "", {})
            is_priced_as_another = model != base.models.model and "price_input" not in own
            if is_priced_as_another and base.prices.price_input is not None:
                yield f"{model} is counted at the first model's prices; set its own in a profile."

    async def aclose(self) -> None:
        for models in self.model_sets:
            await models.aclose()
        for profile in self._named.values():
            if profile.job:
                await profile.job.aclose()

    async def names(self) -> list[str]:
        own = await self.default.upstream_model(self.default.settings)
        return list(dict.fromkeys([own, *self._named, *(own + variant for variant in VARIANTS)]))

    def _add(self, name: str, table: Mapping[str, Any]) -> None:
        options = validated(
            Options, {k: table[k] for k in table.keys() & {*_ONLY_OPTIONS, "temperature"}}
        )
        base = self.default
        own = {setting: value for setting, value in table.items() if setting not in _ONLY_OPTIONS}
        job, own = split_settings(self._job | with_saved(own))
        # A saved job brings its own way of asking.
        dropped = PER_QUESTION - own.keys() - Budget.model_fields.keys() if job.job else set()
        changes = {
            name: value for name, value in own.items() if value != base.settings.given.get(name)
        }
        # The operator's key and headers go to the operator's address, and nowhere else.
        inherited = {
            setting: value
            for setting, value in base.settings.given.items()
            if not ("base_url" in changes and setting in ("api_key", "headers"))
            and setting not in dropped
        }
        no_key = {"api_key": None} if "base_url" in changes else {}
        settings = Settings.of(layered({**inherited, **no_key}, changes))
        models = base.models
        if changes.keys() - PER_QUESTION:
            models = ModelSet(settings)
            _share(models, base.models, set(changes))
        defaults = options.model_dump(exclude_unset=True)
        prompt = prompt_of(job.model_copy(update={"job": None}), settings)
        saved = ServedJob(job.job, prompt, settings) if job.job and prompt else None
        self._named[name] = Profile(settings, models, name, defaults, base.members, prompt, saved)


def seeded(settings: Settings, request: ApiRequest) -> Settings:
    """With no seed from anyone, asking again must give new samples, as it does upstream."""
    if request.seed is None and "seed" in settings.given:
        return settings
    seed = random.getrandbits(30) if request.seed is None else request.seed
    method = settings.method.model_copy(update={"seed": seed})
    return replace(settings, given={**settings.given, "seed": seed}, method=method)


def _share(new: ModelSet, old: ModelSet, changed: set[str]) -> None:
    """So that nothing is loaded twice, and one server has one limit on the calls in flight."""
    same_probe = (new.probe is None) == (old.probe is None)
    for role, setting in (("writer", "model"), ("judge", "judge"), ("stronger", "escalate")):
        model, known = getattr(new, role), getattr(old, role)
        if not (model and known) or (role != "writer" and setting in changed):
            continue
        if same_probe and not changed & _LOADING:
            model.backend, model.remote = known.backend, known.remote
        elif model.remote and _is_on_same_server(model, known) and not changed & _CONNECTION:
            model.remote.connection = known.remote.connection
    if not changed & {"orm", "prm", *RewardSettings.model_fields}:
        new.scorers = old.scorers


def _is_on_same_server(one: LanguageModel, other: LanguageModel) -> bool:
    """A panel's first member may have a server of its own."""
    return len({model.remote and model.remote.settings.base_url for model in (one, other)}) == 1


def _over_cap(param: str, cap: float) -> ApiError:
    message = f"`{param}` is over this server's cap of {cap:,}; ask for no more."
    return ApiError(message, param=param, code="over_cap")
