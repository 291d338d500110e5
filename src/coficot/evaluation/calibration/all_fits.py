"""Running every fit in turn, each on top of those before it, and writing the results."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import tomlkit

from coficot.evaluation.calibration.cross_validation import FOLDS, CannotFit, Fit
from coficot.evaluation.calibration.effort_fit import fit_effort, replay_curves
from coficot.evaluation.calibration.inherited_settings import carried_settings
from coficot.evaluation.calibration.labelled_questions import CalibrationData
from coficot.evaluation.calibration.panel_fit import fit_panel
from coficot.evaluation.calibration.platt_scaling import fit_confidence_map, fit_score_map
from coficot.evaluation.calibration.probe_fit import fit_probe
from coficot.evaluation.calibration.step_threshold_fits import fit_step_cuts, fit_step_threshold
from coficot.files import atomic_write
from coficot.method.stopping import EFFORTS
from coficot.solver import config_file

CONFIG, PROBE, REPORT = "calibrated.toml", "probe.safetensors", "calibration.json"


@dataclass(frozen=True, kw_only=True)
class Calibration:
    format: Literal[1] = 1
    model: str
    dataset: str
    questions: int
    k: int
    folds: int = FOLDS
    config: str
    fits: Mapping[str, Fit]
    """By the setting that each is for, whether it could be fitted or not."""

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2)


class _Fits(dict[str, Fit]):
    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for fit in self.values() for name, value in fit.settings.items()}

    @contextmanager
    def trying(self, *names: str) -> Iterator[None]:
        try:
            yield
        except CannotFit as reason:
            self.update(dict.fromkeys(names, Fit(note=str(reason))))


async def calibrate(
    data: CalibrationData, out: Path, given: Mapping[str, Any], loss: float
) -> Calibration:
    """`loss` is the accuracy, in points, that early stopping may give up."""
    config = carried_settings(data, given)
    fits = _Fits()
    if len(data.panel) > 1:
        with fits.trying("panel"):
            fits["panel"], data = await fit_panel(data)
    with fits.trying("probe"):
        found = await fit_probe(data, Path.cwd() / out / PROBE)
        _write(out / PROBE, found.probe.to_bytes())
        fits["probe"], data = found.fit, found.data
    with fits.trying("step_cuts"):
        fits["step_cuts"] = fit_step_cuts(data)
    with fits.trying("step_threshold"):
        fits["step_threshold"] = fit_step_threshold(data)
    with fits.trying("score_map"):
        fits["score_map"] = fit_score_map(data)
    with fits.trying("effort", "confidence_map"):
        curves = await replay_curves(data, config | fits.settings)
        with fits.trying("effort"):
            fits["effort"] = fit_effort(curves, loss)
        effort = fits.settings.get("effort", EFFORTS["medium"])
        with fits.trying("confidence_map"):
            fits["confidence_map"] = fit_confidence_map(
                [curve.efforts[effort].predictions for curve in curves]
            )
        if fits["effort"].settings or fits["confidence_map"].settings:
            config |= {"k": data.method.k, "effort": effort}
    if fits.settings.keys() & {"score_map", "effort", "confidence_map"}:
        config |= data.outcome_scorer

    calibration = Calibration(
        model=data.manifest.model.model,
        dataset=data.manifest.dataset,
        questions=len(data.examples),
        k=data.method.k,
        config=str(out / CONFIG),
        fits=dict(fits),
    )
    table = {"format": config_file.FORMAT, **config_file.layered(config, fits.settings)}
    heading = f"# Written by `coficot calibrate`. {REPORT} says how well each setting did.\n"
    _write(out / CONFIG, (heading + tomlkit.dumps(table)).encode())
    _write(out / REPORT, f"{calibration.to_json()}\n".encode())
    return calibration


def _write(path: Path, content: bytes) -> None:
    """Atomically, since a server may be about to read it."""
    with atomic_write(path, "free some space or choose another --out") as partial:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
