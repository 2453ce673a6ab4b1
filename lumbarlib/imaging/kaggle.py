"""What Kaggle's layout says about a study: `<set>_images/<study>/<series>/`, with tables beside the images."""

from functools import lru_cache
from pathlib import Path

import pandas as pd

from lumbarlib.anatomy import sequence_name
from lumbarlib.table_files import read_sheet
from lumbarlib.tables import identifier

_IMAGE_FOLDERS = ("train_images", "test_images")


def folder_name(text: str) -> str:
    """An id that names a folder of images."""
    if "/" in text or "\\" in text or text in (".", ".."):
        raise ValueError("cannot be the name of a folder. Use the id that names the image folder")
    return identifier(text)


def read_series_table(path: Path) -> pd.DataFrame:
    """`study_id, series_id, series_description`, with the three sequences in their usual spelling."""
    sheet = read_sheet(path, ["study_id"])
    sheet.require("series_id", "series_description")
    series = pd.DataFrame({column: sheet.parse(column, folder_name) for column in ("study_id", "series_id")})
    sheet.refuse_repeats(series, "Keep one description for each series.")
    series["series_description"] = sheet.parse("series_description", sequence_name, optional=True).fillna("")
    return series.reset_index(drop=True)


@lru_cache(maxsize=4)
def _cached_series_table(path: Path, modified_ns: int) -> pd.DataFrame:
    return read_series_table(path)


def _beside(study: Path, pattern: str) -> list[Path]:
    """The tables beside a study's folder, or beside the folder of studies that holds it."""
    return [path for folder in study.absolute().parents[:2] for path in sorted(folder.glob(pattern))]


def listed_series(study: Path) -> dict[str, str]:
    """The sequence in each of a study's series folders, as far as a `*_series_descriptions.csv` gives it."""
    listed: dict[str, str] = {}
    for path in _beside(study, "*_series_descriptions.csv"):
        table = _cached_series_table(path, path.stat().st_mtime_ns)
        own = table[table.study_id == study.resolve().name]
        listed |= dict(zip(own.series_id, own.series_description, strict=True))
    return listed


def studies_in(source: Path) -> list[Path]:
    """The studies of Kaggle's folder of images. Any other source is one study."""
    if source.is_dir() and source.resolve().name.lower() in _IMAGE_FOLDERS:
        return sorted(path for path in source.iterdir() if path.is_dir()) or [source]
    return [source]


def submission_order(studies: list[Path]) -> list[str]:
    """The row ids of each `sample_submission.csv` that lies beside these studies, in its order."""
    one_in_each_folder = {study.absolute().parent: study for study in studies}.values()
    samples = dict.fromkeys(path for study in one_in_each_folder for path in _beside(study, "sample_submission.csv"))
    return [row_id for path in samples for row_id in read_sheet(path, ["row_id"]).parse("row_id")]
