"""The papers' published figures, beside a run's own, and the figures that this project has measured."""

from functools import cache
from typing import NamedTuple

import pandas as pd

from lumbarlib.anatomy import CONDITIONS, SCALES, condition_code
from lumbarlib.params import read_yaml
from lumbarlib.report.layout import TITLES
from lumbarlib.report.paper_tables import SPREAD, condition_spread
from lumbarlib.sources import PARAMS


class PaperItem(NamedTuple):
    """A table or figure of one of the papers, such as ("Paper 1", "Table 6", "Whole patients")."""

    paper: str
    item: str
    shows: str


@cache
def paper_items() -> dict[str, PaperItem]:
    """Every table and figure of the two papers, by the name that it has in the book."""
    return {
        name: PaperItem(paper, name.replace("conformal", "figure").replace("_", " ").title(), shows)
        for paper, items in read_yaml("contents", PARAMS / "published").items()
        for name, shows in items.items()
    }


@cache
def _papers() -> dict[str, dict]:
    return read_yaml("paper_1", PARAMS / "published") | read_yaml("paper_2", PARAMS / "published")


def published(name: str) -> pd.DataFrame:
    """One row per figure of a published table, such as `table_1`: its keys, then `published`."""
    table = _papers()[name]
    rows = [
        (*path.split("|"), last, value)
        for path, values in pd.json_normalize(table["values"], sep="|").iloc[0].items()
        for last, value in zip(table[table["keys"][-1]], values, strict=True)
        if value is not None
    ]
    return pd.DataFrame(rows, columns=[*table["keys"], "published"])


def measured(name: str) -> pd.DataFrame:
    """One of the aggregate tables in `params/measured`, which this project's own runs on real data wrote."""
    return pd.read_csv(PARAMS / "measured" / f"{name}.csv")


def comparable(metrics: pd.DataFrame) -> pd.DataFrame:
    """The rows of a metrics table that paper 1's Tables 1 to 6 have counterparts for, and Table 3's summaries.

    Those are validation figures. Figures over all conditions count only for a model that covers all five.
    """
    own = metrics[
        (metrics.split == "validation") & metrics.scope.isin(["condition", "level_condition_mean", "patient"])
    ]
    covered = own[own.group.isin(CONDITIONS)].groupby("model").group.nunique()
    whole = own[own.model.map(covered) == len(CONDITIONS)]
    spread = condition_spread(whole).melt(["model", "metric"], SPREAD, "group")
    rows = pd.concat([own[own.scope == "condition"], whole[whole.scope != "condition"], spread])
    return rows.assign(group=rows.group.map(condition_code))


def beside(name: str, own: pd.DataFrame) -> pd.DataFrame:
    """The published figures that `own` has counterparts for, with `reproduced` and `difference`.

    `own` has the published table's keys and `value`, or a column for each name of the last key.
    """
    theirs = published(name)
    keys = list(theirs)[:-1]
    *index, across = keys
    rows = theirs.merge((own if across in own else own.melt(index, var_name=across))[[*keys, "value"]])
    rows["reproduced"] = pd.to_numeric(rows.pop("value"))
    return rows.assign(difference=rows.reproduced - rows.published)


def side_by_side(rows: pd.DataFrame) -> pd.DataFrame:
    """What `beside` returns, laid out for reading. In a grid, each cell is the difference with both figures below."""
    *index, across = list(rows)[:-3]
    rows = rows.replace({"metric": TITLES, "group": {str(i): name for i, name in enumerate(SCALES[4])}}).round(4)
    if len(index) == 1 and rows[across].nunique() == 1:
        return rows.drop(columns=across)
    text = [f"{r.difference:+g}\nhere {r.reproduced:g}\npublished {r.published:g}" for r in rows.itertuples()]
    table = rows.assign(text=text).pivot_table("text", index, across, "first", fill_value="", sort=False)
    if across == "alpha":
        table = table.sort_index(axis=1).add_prefix("α = ")
    return table.reset_index()
