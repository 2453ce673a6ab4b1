"""`lumbar calibrate` and `lumbar apply`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lumbarlib.conformal import SetPredictor, apply_sets, patients_needed
from lumbarlib.conformal.applying import MARGIN, PatientsNeeded
from lumbarlib.conformal.predictor import calibrate_quietly
from lumbarlib.data.coding import GradeCoding
from lumbarlib.errors import InputError, suggestion
from lumbarlib.params import InputParams
from lumbarlib.pipeline import outputs
from lumbarlib.predictions import Predictions, as_predictions
from lumbarlib.predictions.readers import read_sources
from lumbarlib.tables import write_csv


def needs_in_words(needed: PatientsNeeded) -> str:
    if needed.for_a_threshold is None:
        return (
            f"None of these {needed.given:,} patients has a finding of {needed.rarest}, "
            "so how many the guarantee needs cannot be told. Add patients who do."
        )
    rarest = f" The rarest case, {needed.rarest}, sets those numbers." if needed.rarest else ""
    return (
        f"This guarantee needs about {needed.for_a_threshold:,} labelled patients like these {needed.given:,}, "
        f"and about {needed.for_steady_coverage:,} for its coverage to be within {100 * MARGIN:.0f} points of the "
        f"target.{rarest}"
    )


def _one_of(predictions: Predictions, column: str, wanted: str | None) -> Predictions:
    """The rows of one model, or of one run."""
    known = list(predictions.table[column].unique())
    if wanted is None and len(known) > 1:
        raise InputError(f"Thresholds belong to one {column}. Name one with --{column}: {', '.join(known)}.")
    if wanted is not None and wanted not in known:
        raise InputError(f"--{column} {wanted}: the file has no such {column}. {suggestion(wanted, known)}")
    rows = predictions.table[predictions.table[column] == (wanted or known[0])]
    return as_predictions(rows, predictions.grade_names)


def _require_replaceable(out: Path) -> None:
    """Only an earlier result of this command may be overwritten."""
    if out.is_dir():
        raise InputError(f"{out}: is a folder. Name a file, such as {out / 'sets.json'}.")
    if (out.parent / "bundle.json").exists():
        raise InputError(f"{out}: lies in a bundle. To calibrate a bundle anew, use `lumbar adapt`.")
    if out.exists():
        try:
            SetPredictor.load(out)
        except InputError:
            raise InputError(f"{out}: exists, and was not written by lumbar. Choose another --out.") from None


def calibrate_file(
    files: Sequence[Path],
    labels: Path | None,
    options: InputParams,
    out: Path,
    method: str,
    alpha: float,
    model: str | None,
    run: str | None,
) -> str:
    """Calibrate on labelled predictions, write the predictor to `out`, and say what it promises."""
    _require_replaceable(out)
    read = read_sources(files, labels, options, labelled=True)
    predictions = _one_of(_one_of(read, "model", model), "run", run)
    predictor = calibrate_quietly(predictions.table, predictions.grade_names, method, alpha)
    replace(predictor, coding=read.coding).save(out)
    lines = [*read.notes, *predictor.notes]
    lines += [predictor.guarantee, needs_in_words(patients_needed(predictions, method, alpha))]
    return "\n".join([*lines, f"Wrote {out}, for {', '.join(predictor.conditions)} at {', '.join(predictor.levels)}."])


def apply_file(files: Sequence[Path], options: InputParams, sets: Path, out: Path) -> str:
    """Write `tables/sets.csv` for predictions that need no labels."""
    predictor = SetPredictor.load(sets)
    coding = None
    if not (options.scale or options.grades):
        coding = predictor.coding or GradeCoding.from_names(predictor.grade_names)
    try:
        predictions = read_sources(files, None, options, labelled=False, coding=coding)
    except InputError as error:
        scope = f"{', '.join(predictor.conditions) or 'any condition'} on the scale {', '.join(predictor.grade_names)}"
        raise InputError(f"{error} The sets in {sets} are for {scope}.") from None
    if options.scale and predictions.grade_names != predictor.grade_names:
        theirs, ours = ", ".join(predictions.grade_names), ", ".join(predictor.grade_names)
        raise InputError(f"--scale is {theirs}, but {sets} was calibrated on {ours}. Calibrate on the same scale.")
    table = apply_sets(predictor, predictions)
    with outputs.staging(out) as staged:
        write_csv(staged / "tables" / "sets.csv", table)
        outputs.publish(out, "apply", staged)
    promise = f"{predictor.guarantee} That holds for the model and the kind of patient that it was calibrated on."
    return "\n".join([*predictions.notes, promise, f"Wrote {len(table):,} sets to {out / 'tables' / 'sets.csv'}"])
