"""Which backends are examined."""

from coficot.doctor.findings import BackendFindings, DoctorReport
from coficot.doctor.language_model_checks import examine_model
from coficot.doctor.scorer_checks import examine_scorer
from coficot.solver import Solver
from coficot.solver.model_set import ScorerRole
from coficot.solver.model_settings import VERIFIERS
from coficot.solver.solver import models_of, settings_of

_SCORER_ROLES: tuple[ScorerRole, ...] = ("orm", "prm")


async def examine(solver: Solver) -> DoctorReport:
    """Every language model, and every scorer that is named or that the strategy would use."""
    settings, models = settings_of(solver), models_of(solver)
    named = settings.models
    findings = [
        await examine_model(BackendFindings("member", name), model)
        for name, model in models.members(settings).items()
    ] or [await examine_model(BackendFindings("generator", named.model), models.writer)]
    if named.judge:
        findings.append(
            await examine_model(BackendFindings("judge", named.judge.model), models.judge)
        )
    judge_is_down = findings[-1 if named.judge else 0].error is not None
    if named.escalate and models.stronger:
        finding = BackendFindings("escalate", named.escalate.model)
        findings.append(await examine_model(finding, models.stronger))

    used = models.choose_scorers(settings).names
    for role in _SCORER_ROLES:
        name = used.get(role, getattr(named, role))
        if name not in ("auto", "none") and not (name in VERIFIERS and judge_is_down):
            findings.append(await examine_scorer(solver, role, name))
    return DoctorReport.of(findings)
