"""The items of two reporting checklists, and which of them a run's pages answer."""

import fnmatch
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

GIVEN, PARTLY, YOURS = "Given here", "Partly given", "Yours to write"


def checklists() -> dict[str, list[dict[str, Any]]]:
    """The items of each checklist. The file's head explains their fields."""
    return yaml.safe_load(Path(__file__).with_suffix(".yml").read_bytes())


def answers(present: Collection[str]) -> pd.DataFrame:
    """A row for each item, with `checklist, item, asks, status, chapters, given, yours`.

    Parameters
    ----------
    present : the chapters that the run has, each of their figures and tables as `chapter/name`, `summary/ranking` if
        it has several models, and `describe` if its cohort has columns of the user's
    """
    rows = []
    for checklist, items in checklists().items():
        for item in items:
            shown = {output: text for output, text in item.get("given", {}).items() if fnmatch.filter(present, output)}
            lacking = [text for output, text in item.get("without", {}).items() if not fnmatch.filter(present, output)]
            yours = " ".join(filter(None, [item.get("yours"), *lacking]))
            status = YOURS if not shown else PARTLY if yours else GIVEN
            about = {"checklist": checklist, "item": str(item["item"]), "asks": item["asks"], "status": status}
            chapters = [output.partition("/")[0] for output in shown]
            rows.append(about | {"chapters": chapters, "given": list(shown.values()), "yours": yours})
    return pd.DataFrame(rows)
