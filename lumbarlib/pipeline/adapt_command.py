"""`lumbar adapt`: a bundle that is calibrated, and perhaps fine-tuned, on a new cohort."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from lumbarlib.conformal import patients_needed
from lumbarlib.conformal.applying import predict_sets
from lumbarlib.conformal.methods import as_method, checked_alpha
from lumbarlib.data.dataset import read_tables
from lumbarlib.errors import InputError
from lumbarlib.grading.adapting import AFTER, BEFORE, Adapted, adapt
from lumbarlib.grading.bundle import Bundle
from lumbarlib.grading.card import measured
from lumbarlib.params import Params
from lumbarlib.pipeline import outputs
from lumbarlib.pipeline.set_commands import needs_in_words
from lumbarlib.predictions.own import in_usual_order
from lumbarlib.report.layout import conditions_of
from lumbarlib.tables import write_csv


def _before_and_after(old: Bundle, adapted: Adapted, method: str, alpha: float) -> pd.DataFrame:
    """The old bundle with its own sets, and the new one with sets calibrated on half of the patients at a time."""
    rows = []
    for before, after in zip(adapted.before, adapted.after, strict=True):
        table = before.table
        as_it_was = measured(before, alpha, method) | {"coverage": np.nan, "size": np.nan}
        if old_sets := old.sets_of(table.condition.iloc[0]):
            sets = predict_sets(old_sets, table)
            as_it_was |= {"coverage": sets[np.arange(len(table)), table.label].mean(), "size": sets.sum(axis=1).mean()}
        about = {"conditions": conditions_of(table), "patients": table.patient_id.nunique()}
        rows += [about | {"bundle": BEFORE} | as_it_was, about | {"bundle": AFTER} | measured(after, alpha, method)]
    return pd.DataFrame(rows)


def adapt_bundle(
    params: Params,
    data: Path,
    bundle_folder: Path,
    out: Path,
    fine_tune: bool,
    method: str,
    alpha: float,
    model_code: Sequence[Path],
    allow_synthetic: bool,
) -> str:
    """Write `bundle/`, `predictions/adapted.csv` and two tables, and say how the new bundle compares with the old."""
    as_method(method)
    checked_alpha(alpha)
    if bundle_folder.resolve() == (out / "bundle").resolve():
        raise InputError(f"{out}: holds the bundle that is to be adapted, which would be lost. Choose another --out.")
    cohort, old = read_tables(data, params), Bundle.load(bundle_folder, model_code)
    print(*cohort.notes, sep="\n")
    with outputs.staging(out) as staged:
        outputs.require_free(out, "adapt", ["bundle/bundle.json", "tables/adaptation.csv"])
        adapted = adapt(old, cohort, params, fine_tune, method, alpha, allow_synthetic)
        adapted.bundle.save(staged / "bundle")
        comparison = _before_and_after(old, adapted, method, alpha)
        tables = {
            "tables/adaptation.csv": comparison,
            "tables/not_graded.csv": adapted.left_out,
            "predictions/adapted.csv": in_usual_order(pd.concat(one.table for one in adapted.before + adapted.after)),
        }
        mark = {"data": "synthetic"} if adapted.bundle.card["synthetic"] else {}
        for name, table in tables.items():
            write_csv(staged / name, table.assign(**mark))
        outputs.publish(out, "adapt", staged)

    lines = [comparison.assign(**mark).to_string(index=False, float_format="{:.3f}".format)]
    for predictions, sets in zip(adapted.after, adapted.bundle.all_sets, strict=True):
        needed = needs_in_words(patients_needed(predictions, method, alpha))
        lines += [f"{conditions_of(predictions.table)}: {needed}", *sets.notes]
    if fine_tune:
        lines.append("Those are patients to calibrate on, besides those that are trained on.")
    lines.append(f"{len(adapted.left_out):,} labelled findings could not be graded, and are in tables/not_graded.csv.")
    return "\n".join([*lines, f"{adapted.bundle.sets.guarantee} Wrote {out / 'bundle'}"])
