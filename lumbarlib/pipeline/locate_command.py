"""`lumbar locate`: five rows and a picture for each study, from the shipped level finder."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from lumbarlib.files import file_digest
from lumbarlib.imaging.study import Study
from lumbarlib.localisation.levels import FOUND, NOT_FOUND, level_table, locate_levels, no_levels
from lumbarlib.localisation.picture import level_picture
from lumbarlib.pipeline.batch import named_studies, parse_override, run_batch, summary
from lumbarlib.plain_page import plain_page
from lumbarlib.sources import SHIPPED_WEIGHTS

_HOW_TO_READ = (
    "<p>Each picture follows the midline, with the head at the top and the front on the left. A ring marks the rear "
    "edge of a disc. Check the numbering: a transitional vertebra can shift it by one.</p>"
)


@dataclass(frozen=True)
class _Locating:
    """See `batch.Work`."""

    model: str
    command = "locate"
    table = "levels"
    page_suffix = ".png"

    def rows(self, study_id: str, study: Study) -> pd.DataFrame:
        rows = locate_levels(study)
        return rows.assign(data="synthetic") if study.synthetic else rows

    def failure(self, rows: pd.DataFrame) -> str:
        return rows.reason.iloc[0] if (rows.status == NOT_FOUND).all() else ""

    def rows_of_failure(self, cause: str) -> pd.DataFrame:
        return level_table(no_levels("", cause))

    def render_page(self, study_id: str, study: Study, rows: pd.DataFrame) -> bytes:
        buffer = io.BytesIO()
        if picture := level_picture(study, rows):
            picture.save(buffer, "PNG", compress_level=3)
        return buffer.getvalue()

    def in_order(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows

    def tables(self, rows: pd.DataFrame, series: pd.DataFrame) -> dict[str, pd.DataFrame]:
        return {"levels": rows.round(3), "series": series}

    def _card(self, study_id: str, rows: pd.DataFrame, has_picture: bool) -> str:
        name, address = escape(study_id), f"studies/{quote(study_id)}.png"
        picture = f'<a href="{address}"><img src="{address}" alt="The levels of study {name}" loading="lazy"></a>'
        notes = [
            f"{', '.join(same.level)} {status}: {reason}"
            for (status, reason), same in rows[rows.status != FOUND].groupby(["status", "reason"], sort=False)
        ]
        lines = "".join(f"<small>{escape(note)}</small>" for note in notes or ["All five levels found"])
        kind = "review" if notes else "found"
        caption = f"<figcaption><b>{name}</b>{lines}</figcaption>"
        return f'<figure class="{kind}">{picture if has_picture else ""}{caption}</figure>'

    def index(self, rows: pd.DataFrame, with_page: set[str], notice: str) -> str:
        cards = [self._card(name, own, name in with_page) for name, own in rows.groupby("study_id", sort=False)]
        warning = "Some of these studies are synthetic." if "data" in rows else ""
        body = f'{_HOW_TO_READ}<div class="cards">{"".join(cards)}</div>'
        return plain_page("Disc levels", body, f"{warning} {notice}".strip())


def locate_studies(
    sources: Sequence[Path], out: Path, html: bool = True, series: Sequence[str] = (), workers: int | None = None
) -> str:
    """Write `tables/levels.csv` and `series.csv`, and a page with a picture of each study. Returns a summary."""
    studies = named_studies(sources)
    override = parse_override(series, len(studies))
    work = _Locating(file_digest(SHIPPED_WEIGHTS))
    return summary(run_batch(work, studies, out, html, override, workers), "Found the levels of", out)
