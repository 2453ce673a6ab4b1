"""Write a cohort of synthetic studies in the layout of the RSNA download."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from lumbarlib.anatomy import AXIAL_T2, CANAL, CONDITIONS, LEVELS, SCALES, slug
from lumbarlib.data import rsna
from lumbarlib.data.cohort import IMAGES
from lumbarlib.data.phantom.quirks import QUIRKS, alter_acquisition, alter_files, alter_reading
from lumbarlib.data.phantom.scanner import write_series
from lumbarlib.data.phantom.study import plan_study
from lumbarlib.data.phantom.tissue import Tissue
from lumbarlib.errors import InputError, suggestion
from lumbarlib.parallel import map_studies
from lumbarlib.params import Params, validated
from lumbarlib.tables import write_csv

_SCRATCH = ".partial-phantom"


def write_phantom(
    out: str | Path,
    studies: int,
    seed: int = 0,
    quirks: Sequence[str] = (),
    workers: int | None = None,
    plane_gap_sd: float = 0,
) -> None:
    """Write `studies` synthetic studies to the new folder `out`. The last studies each get one of `quirks`.

    With `plane_gap_sd`, each finding looks narrower in one plane and as much wider in the other, and is graded by
    their mean. Neither plane then holds all the evidence, which is what a test of fusion needs.
    """
    options = {"phantom": {"studies": studies, "plane_gap_sd": plane_gap_sd}, "runner": {"workers": workers}}
    params = validated(Params, options | {"seed": seed}, "options")
    seed, studies, plane_gap_sd = params.seed, params.phantom.studies, params.phantom.plane_gap_sd
    out = Path(out)
    if out.exists() and (not out.is_dir() or any(not path.name.endswith(_SCRATCH) for path in out.iterdir())):
        raise InputError(f"{out}: exists and is not empty. Name a new folder.")
    for quirk in set(quirks) - set(QUIRKS):
        raise InputError(f"unknown quirk {quirk!r}. {suggestion(quirk, QUIRKS)}")
    quirk_of = dict(zip(reversed(range(studies)), quirks, strict=False))
    out.mkdir(parents=True, exist_ok=True)
    for left_by_a_crash in list(out.iterdir()):
        shutil.rmtree(left_by_a_crash)
    with TemporaryDirectory(_SCRATCH, ".", out) as scratch:  # `out` itself stays, as it may be the working directory
        folder = Path(scratch).absolute()
        tasks = [(folder, seed, index, quirk_of.get(index, ""), plane_gap_sd) for index in range(studies)]
        written = list(map_studies(_write_study, tasks, "Phantom", params.runner.workers))
        for name in written[0]:
            write_csv(folder / name, pd.DataFrame([row for tables in written for row in tables[name]]))
        for name in (IMAGES, *reversed(written[0])):  # train.csv comes last, since no reader starts without it
            (folder / name).rename(out / name)


def _write_study(
    folder: Path, seed: int, index: int, quirk: str, plane_gap_sd: float
) -> dict[str, list[dict[str, object]]]:
    study = plan_study(seed, index)
    alter_acquisition(study, quirk)
    study.mark()
    alter_reading(study, quirk)
    place, spine = folder / IMAGES / str(study.study_id), study.spine
    gap = np.random.default_rng([seed, index, 1]).normal(0, plane_gap_sd, spine.latent.shape)
    sagittal, axial = (Tissue(replace(spine, latent=spine.latent + sign * gap)) for sign in (1, -1))
    for series in study.series:
        tissue = axial if series.description == AXIAL_T2 else sagittal
        write_series(place / str(series.series_id), study.study_id, series, tissue, study.rng)
    alter_files(study, quirk, place)

    def label_row(conditions: Sequence[str], names: Sequence[str]) -> dict[str, object]:
        named = {finding: names[grade] for finding, grade in study.grades.items()}
        cells = {slug(f"{c} {level}"): named.get((c, level)) for c in conditions for level in LEVELS}
        return {"study_id": study.study_id, **cells}

    points = [
        (study.study_id, series_id, instance, CONDITIONS[condition].title, level, x, y)
        for (condition, level), (series_id, instance, x, y) in study.points.items()
    ]
    return {
        rsna.LABELS: [label_row(list(CONDITIONS), SCALES[3][:1] + SCALES[3])],
        rsna.FOUR_GRADE_LABELS: [label_row([CANAL], SCALES[4])],
        rsna.POINTS: [dict(zip(rsna.POINT_COLUMNS, point, strict=True)) for point in points],
        rsna.SERIES: [
            {"study_id": study.study_id, "series_id": series.series_id, "series_description": series.description}
            for series in study.series
        ],
    }
