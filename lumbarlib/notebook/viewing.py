"""The case viewer in a notebook."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from IPython.display import HTML

from lumbarlib.conformal import DEFAULT_METHOD
from lumbarlib.notebook.opening import as_typed, listed
from lumbarlib.pipeline.run import Run
from lumbarlib.viewer.case import Source
from lumbarlib.viewer.desk import Desk
from lumbarlib.viewer.held_out import HeldOutStudies
from lumbarlib.viewer.offline import in_a_chapter, telling_studies

if TYPE_CHECKING:
    from lumbarlib.viewer.raw import RawStudies
    from lumbarlib.viewer.widget import Viewer

Paths = str | Path | Sequence[str | Path]
_SYNTHETIC = "Synthetic: these grades say nothing about patients."


def _widget(sources: Sequence[Source], study: object, warning: str) -> Viewer:
    from lumbarlib.viewer.widget import Viewer

    return Viewer(Desk(sources), "" if study is None else str(study), warning)


def _raw_studies(
    studies: Paths, bundle: Path, graded: Path, points: Path, model_code: Paths, allow_synthetic: bool
) -> RawStudies:
    from lumbarlib.grading.bundle import Bundle
    from lumbarlib.pipeline.batch import named_studies
    from lumbarlib.pipeline.grade_command import kept_grades
    from lumbarlib.viewer.raw import RawStudies

    sources = named_studies([as_typed(path) for path in listed(studies)])
    loaded = Bundle.load(bundle, [as_typed(path) for path in listed(model_code)])
    return RawStudies(sources, loaded, points, kept_grades(graded, bundle), allow_synthetic)


def view_studies(
    studies: Paths,
    bundle: str | Path,
    out: str | Path = "graded",
    model_code: Paths = (),
    allow_synthetic_bundle: bool = False,
) -> Viewer:
    """The live viewer for raw studies.

    Parameters
    ----------
    studies : a folder or zip file for each study, or Kaggle's `test_images`
    bundle : the folder of the bundle that grades them
    out : the `--out` of `lumbar grade`. Grades that it holds are reused, and corrections go to `points.csv` in it
    model_code : the files of any models of your own
    """
    from lumbarlib.pipeline.grade_command import POINTS

    folder = as_typed(out)
    raw = _raw_studies(studies, as_typed(bundle), folder, folder / POINTS, model_code, allow_synthetic_bundle)
    return _widget([raw], None, raw.bundle.warning)


def view_run(
    run: Run, study: str | int | None = None, raw_studies: Paths = (), method: str = DEFAULT_METHOD, alpha: float = 0.1
) -> Viewer | HTML:
    """The viewer for a run's held-out studies. It is live, but for the book, which gets an offline page of a few.

    Parameters
    ----------
    study : the one to open. By default, that with the leading model's worst error
    raw_studies : further studies, as for `view_studies`, which the run's bundle grades
    method, alpha : of the held-out studies' prediction sets
    """
    held_out = HeldOutStudies(run.experiment, run.predictions, run.out / "points.csv", method, alpha)
    if run.staged:
        held_out.points_path = run.staged / "points.csv"  # which does not exist: the book shows what its tables count
        chosen = dict.fromkeys([*([] if study is None else [str(study)]), *telling_studies(held_out.known_grades())])
        cases = (held_out.open(study_id) for study_id in chosen)
        return HTML(
            in_a_chapter(cases, next(iter(chosen)), len(held_out.study_ids), _SYNTHETIC if run.synthetic else "")
        )
    sources: list[Source] = [held_out]
    warning = _SYNTHETIC if run.synthetic else ""
    if raw_studies:
        own_code = [family.rpartition(":")[0] for family in run.params.families if ":" in family]
        points = run.out / "points_of_raw_studies.csv"
        raw = _raw_studies(raw_studies, run.out / "bundle", run.out, points, own_code, allow_synthetic=False)
        sources, warning = [held_out, raw], raw.bundle.warning
    return _widget(sources, study, warning)
