"""Run what the chapter "Results on real data" shows, and keep its aggregate tables in `params/measured`.

    python tests/benchmarks/real_results.py DATA OUT [NAME ...]

DATA holds the folders that the chapter describes. The runs go to OUT, and carry on from there if interrupted.
"""

import argparse
import shlex
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lumbarlib.cli import main as lumbar
from lumbarlib.data.labels import FINDING
from lumbarlib.grading.building import build_bundle
from lumbarlib.localisation import measuring
from lumbarlib.localisation.examples import read_marked_pictures
from lumbarlib.localisation.finder import shipped_finder
from lumbarlib.metrics import evaluate
from lumbarlib.params import load_params
from lumbarlib.pipeline.record import recorded_run
from lumbarlib.pipeline.run import Run
from lumbarlib.predictions import as_predictions, read_predictions
from lumbarlib.predictions.ensemble import ensemble_of
from lumbarlib.report.layout import is_3d
from lumbarlib.search import report
from lumbarlib.sources import PARAMS

MEASURED = PARAMS / "measured"
FOURTH, CHOSEN_ON = "4th place", "rsna-foraminal"
BASELINE = "--set training.slices=1 training.readout=calibrated"
FOLDS = f"{BASELINE} repeats=1 split.folds=5 split.validation=0.05 bundle.ensemble=true"
TWO_RUNS = f"{BASELINE} repeats=2 split.folds=5 split.validation=0.05 runner.keep_weights=none robustness.patients=20"
COMMANDS = {
    "foraminal": f"lumbar book cpu --data rsna-foraminal {FOLDS}",
    "two_runs": f"lumbar book cpu --data rsna-foraminal {TWO_RUNS}",
    "axial": f"lumbar book cpu --data rsna-axial {FOLDS} training.epochs=8",
    "paper": "lumbar book paper_cpu --data rsna-foraminal",
    "spider": "lumbar book spider --data spider --set repeats=1",
}
HEADLINE = ["accuracy", "macro_f1", "qwk", "weighted_log_loss"]
OF_PAPER = ["accuracy", "macro_precision", "macro_recall", "macro_f1", "omae", "qwk", "ser", "exact", "r0", "r1", "r2"]


@dataclass(frozen=True)
class Folders:
    data: Path
    out: Path

    def book(self, name: str) -> Run:
        """Carry out one of the `COMMANDS`."""
        arguments = shlex.split(COMMANDS[name])[1:]
        arguments[3] = str(self.data / arguments[3])
        assert lumbar([*arguments, "--out", str(self.out / name)]) == 0
        return recorded_run(self.out / name)


def compared(tables: list[pd.DataFrame], grade_names, split: str = "test") -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each model's condition means and each pair's differences, on the findings that all of them have."""
    rows = pd.concat(tables).query("split == @split")
    rows = rows[rows.groupby(FINDING).model.transform("nunique") == rows.model.nunique()]
    evaluation = evaluate(as_predictions(rows, grade_names))
    counts = {"findings": len(rows.drop_duplicates(FINDING)), "patients": rows.patient_id.nunique()}
    wanted = "group == 'condition_mean' and metric in @HEADLINE"
    return (
        evaluation.metrics.query(wanted)[["model", "metric", "value", "low", "high"]].assign(**counts),
        evaluation.differences.query(wanted)[["model", "other", "metric", "difference", "low", "high", "distinct"]],
    )


def fourth_place(folders: Folders) -> pd.DataFrame:
    rows = read_predictions(folders.data / "rsna-oof" / "mean.csv", folders.data / "rsna-tables" / "train.csv").scored
    rows[["weighted_p0", "weighted_p1", "weighted_p2"]] = rows[["p0", "p1", "p2"]]  # it was trained with 1/2/4
    return rows.assign(model=FOURTH, split="test", run=0)


def against_fourth_place(folders: Folders, name: str) -> dict[str, pd.DataFrame]:
    """On all patients, and without the validation patients on whom the recipe was chosen."""
    run = folders.book(name)
    built = build_bundle(run.experiment)
    ours = built.predictions[0]
    theirs = fourth_place(folders)
    splits = Run(load_params("cpu"), folders.out / "foraminal", folders.data / CHOSEN_ON).dataset.splits
    chosen_on = splits.study_id[splits.run_0 == "validation"]

    metrics, differences = [], []
    for among, left_out in {"all": [], "not chosen on": chosen_on}.items():
        found = compared([rows[~rows.study_id.isin(left_out)] for rows in (ours.scored, theirs)], ours.grade_names)
        metrics.append(found[0].assign(among=among))
        differences.append(found[1].assign(among=among))
    tables = {name: pd.concat(metrics), f"{name}_differences": pd.concat(differences)}
    if len(built.errors):
        shares = built.errors[["found", "wrong_level", "hit"]].mean().to_dict()
        points = {"findings": len(built.errors), "median_mm": built.errors.error_mm.median()} | shares
        tables[f"{name}_points"] = pd.DataFrame([points])
    return tables


def two_runs(folders: Folders, name: str) -> dict[str, pd.DataFrame]:
    """What averaging the probabilities of two runs gains over a single run, from the readers' points."""
    ours = folders.book(name).predictions
    single = ours.scored.assign(model="One run")
    averaged = ensemble_of(single).assign(model="Two runs averaged")
    metrics, differences = compared([averaged, single, fourth_place(folders)], ours.grade_names)
    return {name: metrics, f"{name}_differences": differences}


def paper(folders: Folders, name: str) -> dict[str, pd.DataFrame]:
    run = folders.book(name)
    rows, grade_names = run.predictions.scored, run.predictions.grade_names
    metrics = run.evaluation().metrics.query("metric in @OF_PAPER and scope != 'level' and group != 'pooled'")
    metrics = metrics[(metrics.split == "validation") | (metrics.group == "condition_mean")]
    metrics = metrics[metrics.scope.isin(["overall", "condition", "level_condition_mean", "patient"])]

    _, differences = compared([rows], grade_names)
    of_one_family = differences.model + "-3D" == differences.other
    assert differences[of_one_family].other.nunique() == sum(map(is_3d, run.predictions.models))

    arms = run.trained("comparison").scored.query("model != 'Reference'")
    winners = rows[rows.model.isin(["ViT", "ConvNeXt", "ConvNeXt-3D"])]
    arm_metrics, arm_differences = compared([winners, arms], grade_names)
    grades_given = pd.concat([winners, arms]).query("split == 'test' and condition in @arms.condition.unique()")
    arm_metrics["grades_given"] = arm_metrics.model.map(grades_given.groupby("model").predicted.nunique())
    return {
        name: metrics[["model", "split", "scope", "group", "metric", "value", "low", "high"]],
        f"{name}_differences": differences[of_one_family],
        f"{name}_jobs": report.repeats(run.experiment).query("group == 'main'")[["model", "target", "epochs"]],
        f"{name}_arms": arm_metrics,
        f"{name}_arm_differences": arm_differences.query("metric == 'qwk'"),
    }


def spider(folders: Folders, name: str) -> dict[str, pd.DataFrame]:
    tables = []
    for run in folders.book(name).each_scale():
        rows = run.predictions.scored
        metrics = run.evaluation().metrics.query("scope == 'condition' and metric in ['qwk', 'auroc']")
        of_condition = rows.groupby("condition")
        tables.append(
            metrics[["group", "metric", "value", "low", "high"]].assign(
                findings=metrics.group.map(of_condition.size() // rows.run.nunique()),
                patients=metrics.group.map(of_condition.patient_id.nunique()),
            )
        )
    return {name: pd.concat(tables)}


def level_finder(folders: Folders, name: str) -> dict[str, pd.DataFrame]:
    """The shipped finder, on the reported half of SPIDER's patients."""
    _, reporting = measuring.held_out_halves(read_marked_pictures(folders.data / "levels"), "spider", ["spider_space"])
    discs = pd.concat(measuring.measure(shipped_finder(), reporting, field) for field in measuring.FIELDS)
    by_sequence = measuring.summarise(discs[discs.field == measuring.WHOLE], by="sequence").dropna(axis=1)
    return {name: by_sequence, f"{name}_fields": measuring.summarise(discs, by="field")}


STUDIES = {
    "foraminal": against_fourth_place,
    "two_runs": two_runs,
    "axial": against_fourth_place,
    "paper": paper,
    "spider": spider,
    "level_finder": level_finder,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*", default=list(STUDIES), help=", ".join(STUDIES))
    options = parser.parse_args()
    MEASURED.mkdir(exist_ok=True)
    for study in options.names:
        for table_name, table in STUDIES[study](Folders(options.data, options.out), study).items():
            table.round(5).to_csv(MEASURED / f"{table_name}.csv", index=False)
    pd.DataFrame(COMMANDS.items(), columns=["tables", "command"]).to_csv(MEASURED / "commands.csv", index=False)
