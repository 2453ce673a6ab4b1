"""The `lumbar` command: argument parsing only."""

from __future__ import annotations

import argparse
import io
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lumbarlib import __version__
from lumbarlib.errors import InputError, StageError

if TYPE_CHECKING:
    from lumbarlib.params import Params


def _listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def _column_list(text: str) -> list[str]:
    """Names between commas, where the numbers after a colon stay with their name.

    >>> _column_list("sex,age:40,60,site")
    ['sex', 'age:40,60', 'site']
    """
    names: list[str] = []
    for item in _listed(text):
        if names and ":" in names[-1] and re.fullmatch(r"[-+\d.]*", item):
            names[-1] += f",{item}"
        else:
            names.append(item)
    return names


def _split_scale(text: str) -> tuple[str, list[str]]:
    """The condition of a `--scale` option, or `*` for all, and its grades.

    A colon ends a condition's name only before the first code, and only if the other grades have no such colon.

    >>> _split_scale("disc:0=A: normal,1=B"), _split_scale("A: normal,B: mild")
    (('disc', ['0=A: normal', '1=B']), ('*', ['A: normal', 'B: mild']))
    """
    if text.startswith("*:"):
        return "*", _listed(text.removeprefix("*:"))
    first_count, *other_counts = (entry.partition("=")[0].count(":") for entry in text.split(","))
    condition_colons = max(first_count - min(other_counts, default=0), 0)
    *condition, grades = text.split(":", min(condition_colons, 1) if any(other_counts) else condition_colons)
    return ":".join(condition) or "*", _listed(grades)


def _scales(texts: Sequence[str]) -> dict[str, list[str]]:
    """The `--scale` options by condition, with `*` for all."""
    return dict(map(_split_scale, texts))


def _columns(texts: Sequence[str]) -> dict[str, list[str]]:
    for text in (text for text in texts if "=" not in text):
        raise InputError(f"--column {text}: expected ROLE=NAME, such as label=radiologist.")
    pairs = (text.split("=", 1) for text in texts)
    return {role: _listed(names) if role == "probabilities" else [names] for role, names in pairs}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lumbar", description="Grade lumbar MRI and judge the models. Research use only."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    book = command("book", "Train, evaluate and build the whole book.")
    book.add_argument(
        "params", nargs="?", default="demo", metavar="PARAMS", help="a YAML file or a preset (default: demo)"
    )
    book.add_argument("--data", type=Path, metavar="DIR", help="the cohort's folder (default: the synthetic phantom)")
    book.add_argument("--out", type=Path, metavar="DIR", help="the run folder (default: runs/PARAMS)")
    book.add_argument("--dry-run", action="store_true", help="print the jobs, disk, time and cost, and stop")
    book.add_argument("--public", action="store_true", help="leave patient images, ids and rows out of the pages")

    phantom = command("phantom", "Write a synthetic cohort in the RSNA layout.")
    phantom.add_argument("out", type=Path, metavar="OUT", help="a new folder")
    phantom.add_argument("--studies", type=int, default=100, metavar="N", help="default: 100")
    phantom.add_argument("--seed", type=int, default=0, metavar="S", help="default: 0")
    phantom.add_argument(
        "--quirks", nargs="*", metavar="NAME", help="add real data's irregularities: all, or those named"
    )

    audit = command("audit", "List every irregularity of a cohort, with or without its images.")
    audit.add_argument("data", type=Path, metavar="DATA", help="the cohort's folder")
    audit.add_argument("--params", metavar="PARAMS", help="the file that declares the cohort (default: RSNA's layout)")
    evaluate = command("evaluate", "The Beyond-Accuracy evaluation of files of predictions.")
    by = "compare the groups of this column, or bands of it, as age:40,60"
    evaluate.add_argument("--by", action="extend", type=_column_list, metavar="COLUMN", help=by)
    describe = "the columns for the table of the cohort, as age,sex"
    evaluate.add_argument("--describe", action="extend", type=_column_list, metavar="COL,COL", help=describe)
    evaluate.add_argument(
        "--rank-by", metavar="METRIC", help="default: rsna_log_loss for Kaggle submissions, and otherwise qwk"
    )
    conformal = command("conformal", "Coverage and size of conformal prediction sets, for files of predictions.")
    calibrate = command("calibrate", "Calibrate prediction sets on labelled predictions, and save them.")
    calibrate.add_argument("--out", type=Path, required=True, metavar="sets.json", help="the file to write")
    calibrate.add_argument("--model", metavar="NAME", help="which model, if the file has several")
    calibrate.add_argument("--run", metavar="NAME", help="which run, if the model has several")
    apply = command("apply", "Give prediction sets to new predictions, which need no labels.")
    apply.add_argument("--sets", type=Path, required=True, metavar="sets.json", help="what `lumbar calibrate` wrote")

    adapt = command("adapt", "Calibrate a bundle on a new labelled cohort, and perhaps fine-tune it first.")
    adapt.add_argument("params", nargs="?", metavar="PARAMS", help="the file that declares the cohort")
    adapt.add_argument("--data", type=Path, required=True, metavar="DIR", help="the new cohort's folder")
    adapt.add_argument("--fine-tune", action="store_true", help="train its classifiers further, before calibrating")
    locate = command("locate", "Find and name the discs L1/L2 to L5/S1 in raw DICOM studies. Needs no training.")
    grade = command("grade", "Grade raw DICOM studies with a trained bundle. Research use only.")

    for sub in (grade, adapt):
        sub.add_argument("--bundle", type=Path, required=True, metavar="DIR", help="the bundle folder of a book's run")
        sub.add_argument("--allow-synthetic-bundle", action="store_true", help="let a phantom bundle read real studies")
        own_model = "the file or notebook that defines the bundle's model, if that is your own"
        sub.add_argument("--model", type=Path, action="append", default=[], metavar="FILE", help=own_model)
    for sub in (book, grade):
        sub.add_argument(
            "--points", type=Path, metavar="FILE", help="your own points, such as the viewer's corrections"
        )
    for sub in (calibrate, adapt):
        sub.add_argument("--method", metavar="NAME", help="default: ordinal_class_conditional")
        sub.add_argument("--alpha", type=float, default=0.1, metavar="A", help="the error rate (default: 0.1)")
    for sub in (locate, grade):
        studies = "a folder or zip file for each study, or Kaggle's test_images"
        sub.add_argument("sources", nargs="+", type=Path, metavar="STUDY", help=studies)
        sub.add_argument("--series", action="append", default=[], metavar="NAME=N", help="override, as sagittal_t1=3")
    for sub in (evaluate, conformal, calibrate):
        sub.add_argument("--labels", type=Path, metavar="train.csv", help="reference grades, if the files have none")
        readers = "a column for each reader. Without a label, their median is the reference"
        sub.add_argument("--readers", action="extend", type=_listed, metavar="COL,COL", help=readers)
    for sub in (evaluate, conformal, calibrate, apply):
        sub.add_argument("predictions", nargs="+", type=Path, metavar="PREDICTIONS", help="CSV, Excel or Parquet files")
        sub.add_argument("--logits", action="store_true", default=None, help="the score columns hold logits")
        sub.add_argument("--predicted-scale", type=_listed, metavar="A,B,C", help="if not the labels' codes")
        sub.add_argument("--only", action="append", metavar="CONDITION", help="read this condition and no other")
    for sub in (book, audit, evaluate, conformal, calibrate, apply, adapt):
        scale = "the grades from the lowest up, for one condition or for all"
        sub.add_argument("--scale", action="append", metavar="[CONDITION:]A,B,C", help=scale)
        sub.add_argument("--ungraded", type=_listed, metavar="CODES", help="codes that stand for no grade, as 9,99")
        sub.add_argument("--column", action="append", metavar="ROLE=NAME", help="a column's role, as label=reader_1")
        sub.add_argument("--first-grade", type=int, choices=(0, 1), help="the number that stands for the lowest grade")
        sub.add_argument("--grades", type=int, metavar="K", help="the number of grades, where it is unclear")
    for sub in (audit, evaluate, conformal, locate, grade, apply, adapt):
        sub.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    for sub in (audit, evaluate, conformal, locate, grade):
        sub.add_argument("--no-html", action="store_true", help="write the tables only")
    for sub in (book, audit, evaluate, conformal, adapt):
        sub.add_argument("--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE", help="change parameters")
    for sub in (book, audit, phantom, locate, grade):
        sub.add_argument("--workers", type=int, metavar="N", help="default: one per GPU, or per core")
    return parser


_OPTIONS = {
    "workers": "runner.workers",
    "studies": "phantom.studies",
    "seed": "seed",
    "points_file": "cohort.points",
    "by": "evaluation.by",
    "describe": "evaluation.describe",
    "rank_by": "rank_by",
    "readers": "input.readers",
    "logits": "input.logits",
    "first_grade": "input.first_grade",
    "grades": "input.grades",
    "scale": "input.scale",
    "predicted_scale": "input.predicted_scale",
    "ungraded": "input.ungraded",
    "column": "input.columns",
    "only": "input.only",
}


def _params(args: dict) -> Params:
    from lumbarlib.params import load_params

    for name, gathered in (("scale", _scales), ("column", _columns)):
        args[name] = gathered(args[name]) if args.get(name) else None
    args["points_file"] = args.get("points") and str(args["points"].absolute())
    settings = [
        f"{key}={json.dumps(args[name], ensure_ascii=False)}"
        for name, key in _OPTIONS.items()
        if args.get(name) is not None
    ]
    return load_params(args.get("params"), [*args.get("set", []), *settings])


# Each command imports what it needs only when it runs, so that --help answers at once.
def _phantom(args: dict, params: Params) -> str:
    from lumbarlib.data.phantom import QUIRKS, write_phantom

    quirks = QUIRKS if args["quirks"] == [] else args["quirks"] or ()
    write_phantom(args["out"], params.phantom.studies, params.seed, quirks, params.runner.workers)
    return f"Wrote {params.phantom.studies} synthetic studies to {args['out']}"


def _locate(args: dict, params: Params) -> str:
    from lumbarlib.pipeline.locate_command import locate_studies

    return locate_studies(args["sources"], args["out"], not args["no_html"], args["series"], params.runner.workers)


def _grade(args: dict, params: Params) -> str:
    from lumbarlib.pipeline.grade_command import grade_studies

    return grade_studies(
        sources=args["sources"],
        bundle_folder=args["bundle"],
        out=args["out"],
        html=not args["no_html"],
        series=args["series"],
        allow_synthetic=args["allow_synthetic_bundle"],
        workers=params.runner.workers,
        model_code=args["model"],
        points=args["points"],
    )


def _calibrate(args: dict, params: Params) -> str:
    from lumbarlib.conformal import DEFAULT_METHOD
    from lumbarlib.pipeline.set_commands import calibrate_file

    return calibrate_file(
        files=args["predictions"],
        labels=args["labels"],
        options=params.input,
        out=args["out"],
        method=args["method"] or DEFAULT_METHOD,
        alpha=args["alpha"],
        model=args["model"],
        run=args["run"],
    )


def _apply(args: dict, params: Params) -> str:
    from lumbarlib.pipeline.set_commands import apply_file

    return apply_file(args["predictions"], params.input, args["sets"], args["out"])


def _adapt(args: dict, params: Params) -> str:
    from lumbarlib.conformal import DEFAULT_METHOD
    from lumbarlib.pipeline.adapt_command import adapt_bundle

    return adapt_bundle(
        params=params,
        data=args["data"],
        bundle_folder=args["bundle"],
        out=args["out"],
        fine_tune=args["fine_tune"],
        method=args["method"] or DEFAULT_METHOD,
        alpha=args["alpha"],
        model_code=args["model"],
        allow_synthetic=args["allow_synthetic_bundle"],
    )


def _with_chapters(args: dict, params: Params) -> str:
    """`book`, `audit`, `evaluate` and `conformal`."""
    from lumbarlib.pipeline.commands import dry_run, produce
    from lumbarlib.pipeline.run import Run

    run = Run(
        params=params,
        out=args["out"] or Path("runs", Path(args["params"]).stem),
        data=args.get("data"),
        prediction_files=tuple(args.get("predictions", ())),
        labels=args.get("labels"),
    )
    if args.get("dry_run"):
        return dry_run(run)
    return produce(run, args["command"], html=not args.get("no_html"), public=args.get("public", False))


_COMMANDS = {
    "phantom": _phantom,
    "locate": _locate,
    "grade": _grade,
    "calibrate": _calibrate,
    "apply": _apply,
    "adapt": _adapt,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Exit with 2 for bad input, 1 for any other failure, and 130 after Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a user's names are printed, whatever the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args = vars(_parser().parse_args(argv))
        print(_COMMANDS.get(args["command"], _with_chapters)(args, _params(args)))
    except (InputError, StageError, OSError) as error:
        print(f"lumbar: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("\nlumbar: interrupted. The same command carries on from here.", file=sys.stderr)
        return 130
    return 0
