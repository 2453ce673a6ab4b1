"""`lumbar grade`: a row for each finding, and a page with the viewer, for each study."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import pandas as pd

from lumbarlib.anatomy import CONDITIONS
from lumbarlib.data.points import hash_points, lumbar_points, no_points, read_points
from lumbarlib.errors import InputError
from lumbarlib.files import file_digest, fingerprint
from lumbarlib.grading import kept
from lumbarlib.grading.bundle import Bundle
from lumbarlib.grading.grade import get_public_columns, grade_in_full, row_ids, submission, unassessed
from lumbarlib.imaging.kaggle import submission_order
from lumbarlib.imaging.study import Study
from lumbarlib.localisation.findings import NOT_TRAINED
from lumbarlib.pipeline.batch import named_studies, parse_override, run_batch, summary
from lumbarlib.pipeline.batch_state import stored_rows
from lumbarlib.predictions.table import NOT_ASSESSED
from lumbarlib.viewer.offline import study_page
from lumbarlib.viewer.raw import raw_case
from lumbarlib.viewer.triage import triage_page

POINTS = "points.csv"  # in the output folder: where the viewer saves its corrections
_ROWS_VERSION = 2  # raised whenever the rows that a folder keeps would be other ones


def _digest(bundle_folder: Path) -> str:
    files = sorted(bundle_folder.glob("*.safetensors")) + sorted(bundle_folder.glob("*.json"))
    return fingerprint(_ROWS_VERSION, [file_digest(path) for path in files])


def kept_grades(out: Path, bundle_folder: Path) -> kept.KeptGrades:
    """What this command has left in a folder with this bundle, which may be nothing."""
    rows = stored_rows(out, _Grading.command, _digest(bundle_folder))
    return kept.KeptGrades(pd.DataFrame({"study_id": []}) if rows is None else rows)


@lru_cache(maxsize=1)
def _loaded(folder: Path, digest: str, model_code: tuple[Path, ...]) -> Bundle:
    """Each process reads a bundle once. The digest tells it from one that lay in the same folder before."""
    return Bundle.load(folder, model_code)


@dataclass(frozen=True)
class _Grading:
    """See `batch.Work`. `order` holds the row ids of Kaggle's sample submission, if there is one.

    `superseded` holds the viewer's points where `points` come from another file, and is otherwise None.
    """

    folder: Path
    model: str
    allow_synthetic: bool
    order: list[str]
    model_code: tuple[Path, ...]
    series: dict[str, int]
    points: pd.DataFrame
    superseded: pd.DataFrame | None = None
    command = "grade"
    table = "grades"
    page_suffix = ".html"

    @property
    def bundle(self) -> Bundle:
        return _loaded(self.folder, self.model, self.model_code)

    def rows(self, study_id: str, study: Study) -> pd.DataFrame:
        given = lumbar_points(self.points, study_id)
        rows = grade_in_full(self.bundle, study, self.allow_synthetic, given)
        options = kept.GradingOptions(self.series)
        if self.superseded is not None:
            superseded = hash_points(lumbar_points(self.superseded, study_id))
            options = kept.GradingOptions(self.series, given.to_dict("records"), superseded)
        return rows.assign(**{kept.KEY: kept.inputs_key(study, given), kept.OPTIONS: options.to_json()})

    def failure(self, rows: pd.DataFrame) -> str:
        if (rows.status != NOT_ASSESSED).any():
            return ""
        return "; ".join(reason for reason in rows.reason.unique() if reason != NOT_TRAINED)

    def rows_of_failure(self, cause: str) -> pd.DataFrame:
        return unassessed(cause, self.bundle).assign(**{kept.KEY: ""})

    def render_page(self, study_id: str, study: Study, rows: pd.DataFrame) -> bytes:
        return study_page(raw_case(study_id, study, self.bundle, rows), self.bundle.warning).encode()

    def in_order(self, rows: pd.DataFrame) -> pd.DataFrame:
        places = row_ids(rows).map({row_id: place for place, row_id in enumerate(self.order)})
        return rows.loc[places.sort_values(kind="stable").index]

    def tables(self, rows: pd.DataFrame, series: pd.DataFrame) -> dict[str, pd.DataFrame]:
        grades = get_public_columns(rows, self.bundle).drop(columns=[kept.KEY, kept.OPTIONS], errors="ignore")
        tables, is_synthetic = {"grades": grades, "series": series}, self.bundle.card["synthetic"]
        if is_synthetic:
            tables = {name: table.assign(data="synthetic") for name, table in tables.items()}
        counts = {name: len(condition.grade_names) for name, condition in self.bundle.conditions.items()}
        if counts == dict.fromkeys(CONDITIONS, 3):  # Kaggle allows no extra column, so the file's name carries the mark
            tables["submission_synthetic" if is_synthetic else "submission"] = submission(rows)
        return tables

    def index(self, rows: pd.DataFrame, with_page: set[str], notice: str) -> str:
        return triage_page(rows, self.bundle.conditions, with_page, f"{self.bundle.warning} {notice}".strip())


def _read_study_points(path: Path, bundle: Bundle, study_ids: Collection[str]) -> pd.DataFrame:
    points = lumbar_points(read_points(path, bundle.conditions, study_ids))
    return points[points.study_id.isin(study_ids)]


def _with_points(work: _Grading, path: Path | None, out: Path, study_ids: Collection[str]) -> _Grading:
    """Add the points of these studies in the file that is named or, failing that, in the viewer's."""
    viewer_path = out / POINTS
    if path is None and not viewer_path.exists():
        return work
    path = path or viewer_path
    points = _read_study_points(path, work.bundle, study_ids)
    print(f"{path} gives {len(points)} points in {points.study_id.nunique()} of the {len(study_ids)} studies.")
    if path.resolve() == viewer_path.resolve():
        return replace(work, points=points)
    superseded = no_points()
    with suppress(InputError):  # a file that the viewer cannot read either
        superseded = _read_study_points(viewer_path, work.bundle, study_ids)
    return replace(work, points=points, superseded=superseded)


def grade_studies(
    sources: Sequence[Path],
    bundle_folder: Path,
    out: Path,
    html: bool = True,
    series: Sequence[str] = (),
    allow_synthetic: bool = False,
    workers: int | None = None,
    model_code: Sequence[Path] = (),
    points: Path | None = None,
) -> str:
    """Write `tables/grades.csv`, `submission.csv` and `series.csv`, and a page per study. Returns a summary."""
    studies = named_studies(sources)
    override = parse_override(series, len(studies))
    work = _Grading(
        folder=bundle_folder.absolute(),
        model=_digest(bundle_folder),
        allow_synthetic=allow_synthetic,
        order=submission_order(list(studies.values())),
        model_code=tuple(path.absolute() for path in model_code),
        series=override,
        points=no_points(),
    )
    report = run_batch(_with_points(work, points, out, studies), studies, out, html, override, workers)
    return f"{summary(report, 'Graded', out)} {work.bundle.warning}".rstrip()
