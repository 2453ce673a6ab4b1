"""Measure stenosis grading at the reader's points and at automatic ones, and keep the aggregates in `params/measured`.

    python tests/benchmarks/stenosis_results.py DATA OUT [NAME ...] [--set KEY=VALUE ...]

DATA holds the cohorts that the chapter "Results on real data" describes. Each study trains what its `lumbar book`
command would, in OUT/NAME, and resumes from there if interrupted.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from lumbarlib.anatomy import CONDITIONS, SCALES
from lumbarlib.cli import main as lumbar
from lumbarlib.conformal import analyse
from lumbarlib.conformal.methods import PAPER_METHODS
from lumbarlib.data.labels import FINDING
from lumbarlib.grading.building import Built, build_bundle
from lumbarlib.grading.card import AUTOMATIC, READER
from lumbarlib.metrics import evaluate
from lumbarlib.params import load_params
from lumbarlib.pipeline.outputs import open_folder
from lumbarlib.pipeline.run import Run
from lumbarlib.predictions import as_predictions, read_predictions
from lumbarlib.predictions.table import probability_columns
from lumbarlib.sources import PARAMS
from lumbarlib.training.outputs import compute_ordinal_scores, fit_ordinal_scale, loss_weights

FOURTH, FOURTH_ORDINAL = "4th place", "4th place, ordinal readout"
HEADLINE = ["accuracy", "macro_f1", "qwk", "weighted_log_loss"]
ALPHA = 0.1
Tables = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class Study:
    preset: str
    cohort: str
    settings: tuple[str, ...] = ()

    @property
    def command(self) -> str:
        options = f" --set {' '.join(self.settings)}" if self.settings else ""
        return f"lumbar book {self.preset} --data {self.cohort}{options}"


STUDIES = {
    "aisslab": Study("aisslab", "aisslab"),
    "aisslab_no_points": Study("aisslab", "aisslab", ("cohort.points=null",)),
    "rsna_held_out": Study("cpu", "rsna-all", ("repeats=1",)),
    "rsna_folds": Study(
        "cpu", "rsna-all", ("repeats=1", "split.folds=5", "split.validation=0.05", "bundle.ensemble=true")
    ),
}
MERGED_GRADES = "{scale: [0|1=Normal/Mild, 2=Moderate, 3=Severe], sequence: Sagittal T2, column: %s_foramen}"
TRANSFER_SETTINGS = [
    "cohort.sheet=grades.csv",
    *(f"cohort.conditions.{side}_neural_foraminal_narrowing={MERGED_GRADES % side}" for side in ("left", "right")),
]


def train(study: Study, data: Path, out: Path, settings: list[str]) -> tuple[Run, Built]:
    run = Run(load_params(study.preset, [*study.settings, *settings]), out, data / study.cohort)
    open_folder(run.out)
    run.experiment.cut_stores()
    run.search()
    run.retrain()
    return run, build_bundle(run.experiment)


def read_fourth_place(data: Path) -> pd.DataFrame:
    """Its own grades, and those that our ordinal readout gives it, so that the readout is no advantage of ours."""
    rows = read_predictions(data / "rsna-oof" / "mean.csv", data / "rsna-tables" / "train.csv").scored
    rows = rows.assign(model=FOURTH, split="test", run=0)
    weighted = rows[probability_columns(3)].to_numpy()  # it was trained with the weights 1/2/4
    rows[probability_columns(3, "weighted_")] = weighted
    p = weighted / loss_weights(True, 3)
    p /= p.sum(axis=1, keepdims=True)
    predicted = np.zeros(len(rows), int)
    for indices in rows.groupby("condition").indices.values():
        predicted[indices] = compute_ordinal_scores(p[indices], *fit_ordinal_scale(p[indices])).round()
    return pd.concat([rows, rows.assign(model=FOURTH_ORDINAL, predicted=predicted)])


def compare_models(rows: pd.DataFrame, grade_names: tuple[str, ...]) -> Tables:
    """Each model's means over conditions and each pair's differences, on the findings that all of them have."""
    rows = rows[rows.groupby(FINDING).model.transform("nunique") == rows.model.nunique()]
    evaluation = evaluate(as_predictions(rows, grade_names))
    counts = {"findings": len(rows.drop_duplicates(FINDING)), "patients": rows.patient_id.nunique()}
    metrics, differences = (
        table[(table.group == "condition_mean") & table.metric.isin(HEADLINE)]
        for table in (evaluation.metrics, evaluation.differences)
    )
    return {
        "metrics": metrics[["model", "metric", "value", "low", "high"]].assign(**counts),
        "differences": differences[["model", "other", "metric", "difference", "low", "high", "distinct"]],
    }


def analyse_sets(rows: pd.DataFrame, grade_names: tuple[str, ...], methods: list[str]) -> pd.DataFrame:
    analysis = analyse(as_predictions(rows, grade_names), methods=methods, alphas=[ALPHA], risk_control=False)
    table = analysis.conformal.query("scope in ['overall', 'grade']")
    return table[["model", "method", "scope", "group", "metric", "value", "low", "high"]]


def summarise_points(errors: pd.DataFrame, run: Run) -> pd.DataFrame:
    """`contradicted` is the part of `unflagged` in studies whose left and right points contradict each other."""
    conflicts = run.dataset.audit.problems.query("problem == 'level_conflict'").study_id
    unflagged = errors.found & errors.wrong_level & ~errors.level_flagged
    summary = {
        "findings": len(errors),
        "median_mm": errors.error_mm.median(),
        "same_slice": (errors.lateral_error_mm[errors.found & ~errors.wrong_level] < 1).mean(),
        "unflagged": unflagged.mean(),
        "contradicted": (unflagged & errors.study_id.isin(conflicts)).mean(),
    }
    return pd.DataFrame([summary | errors[["found", "hit", "wrong_level", "level_flagged"]].mean().to_dict()])


def measure_site(rows: pd.DataFrame, comparators: pd.DataFrame, run: Run, built: Built) -> Tables:
    grade_names, is_rsna = built.predictions[0].grade_names, len(comparators) > 0
    compared = pd.concat([rows, comparators[comparators.condition.isin(rows.condition)]]) if is_rsna else rows
    tables = compare_models(compared, grade_names)
    tables["sets"] = analyse_sets(rows[rows.assessed], grade_names, list(PAPER_METHODS))
    if len(built.errors) and len(errors := built.errors[built.errors.condition.isin(rows.condition)]):
        tables["points"] = summarise_points(errors, run)
    return tables


def measure_whole_exams(rows: pd.DataFrame, comparators: pd.DataFrame) -> Tables:
    """Patient-level results and whole-exam sets, at the reader's points, for the patients with all 25 findings."""
    rows = pd.concat([rows[rows.model == READER], comparators[comparators.model == FOURTH]])
    rows = rows[rows.groupby("study_id").model.transform("size") == 2 * 25]
    metrics = evaluate(as_predictions(rows, SCALES[3])).metrics.query("scope == 'patient' and group == 'all'")
    methods = ["lac", "whole_exam", "whole_exam_one_miss"]
    return {
        "patients": metrics[["model", "metric", "value", "low", "high"]].assign(patients=rows.study_id.nunique()),
        "exam_sets": analyse_sets(rows, SCALES[3], methods).query("scope == 'overall'"),
    }


def measure_transfer(built: Built, data: Path, out: Path) -> Tables:
    """The RSNA bundle on AISSLab's T2, with Normal and Mild merged, before and after `lumbar adapt`."""
    arguments = ["--data", data / "aisslab", "--bundle", built.folder, "--out", out, "--set", *TRANSFER_SETTINGS]
    assert lumbar(["adapt", *map(str, arguments)]) == 0
    return {"transfer": pd.read_csv(out / "tables" / "adaptation.csv").drop(columns="conditions")}


def measure_study(name: str, data: Path, out: Path, settings: list[str]) -> Tables:
    study = STUDIES[name]
    run, built = train(study, data, out / name, settings)
    rows, is_rsna = built.predictions[0].scored, study.cohort == "rsna-all"
    rows = pd.concat([rows[rows.model == READER], rows[rows.model == AUTOMATIC]])
    comparators = read_fourth_place(data) if is_rsna else pd.DataFrame()
    sites = rows.condition.map({key: condition.site for key, condition in run.dataset.conditions().items()})
    parts: dict[str, list[pd.DataFrame]] = {}
    for site, site_rows in rows.groupby(sites.to_numpy(), sort=False):
        for kind, table in measure_site(site_rows, comparators, run, built).items():
            parts.setdefault(kind, []).append(table.assign(site=site))
    tables = {kind: pd.concat(site_tables) for kind, site_tables in parts.items()}
    if set(rows.condition) == set(CONDITIONS):
        tables |= measure_whole_exams(rows, comparators)
    return tables | {"commands": pd.DataFrame({"command": [study.command]})}


def save_tables(name: str, tables: Tables) -> None:
    """Replace one study's rows in each `stenosis_<kind>.csv`."""
    for kind, table in tables.items():
        path = PARAMS / "measured" / f"stenosis_{kind}.csv"
        others = [pd.read_csv(path).query("study != @name")] if path.exists() else []
        table = pd.concat([*others, table.assign(study=name)]).sort_values("study", kind="stable")
        table[["study", *table.columns.drop("study")]].round(5).to_csv(path, index=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*", default=[*STUDIES, "transfer"], help=", ".join([*STUDIES, "transfer"]))
    parser.add_argument("--set", nargs="+", default=[], help="settings of the runner, such as runner.workers=4")
    options = parser.parse_args()
    for study_name in options.names:
        if study_name == "transfer":
            _, source = train(STUDIES["rsna_held_out"], options.data, options.out / "rsna_held_out", options.set)
            save_tables(study_name, measure_transfer(source, options.data, options.out / study_name))
        else:
            save_tables(study_name, measure_study(study_name, options.data, options.out, options.set))
