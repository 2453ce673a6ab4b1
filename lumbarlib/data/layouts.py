"""Recognise the shape of a table of predictions or labels (long, wide or Kaggle's) and the role of each column."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from lumbarlib.anatomy import CONDITIONS, LEVEL_PATTERN, condition_name, level_name, slug
from lumbarlib.params import InputParams, Role
from lumbarlib.table_files import read_sheet
from lumbarlib.tables import Sheet, as_sheet, identifier

SPLIT_NAMES = {
    **dict.fromkeys(("validation", "val", "valid", "dev", "oof"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout", "held_out"), "test"),
    **dict.fromkeys(("train", "training"), "train"),
    "all": "all",
}
ROLE_SYNONYMS = {
    "study_id": ("study", "studyid", "exam_id", "exam", "accession", "accession_number", "case_id", "case"),
    "patient_id": ("patient", "patientid", "subject_id", "subject"),
    "level": ("level_name", "disc", "disc_level"),
    "label": ("true", "truth", "target", "y_true", "reference", "ground_truth", "gt", "true_label", "actual"),
    "predicted": (
        *("pred", "prediction", "y_pred", "y_hat", "pred_label", "pred_class"),
        *("predicted_label", "predicted_class", "predicted_grade", "centralcanalstenosis"),
    ),
    "probabilities": ("probs", "proba", "y_prob", "softmax"),
}
_LESSER_IDS = ("id", "image_id", "image", "filename", "file")  # they name the study only if nothing else does
_SPLIT_COLUMNS = ("subset", "partition", "set", "dataset")  # they are the split only if they hold nothing but splits
_ROLE_OF_PREFIX = {name: role for role in ("label", "predicted") for name in (role, *ROLE_SYNONYMS[role])}
_ROLE_OF_PREFIX |= {"p": "predicted", "prob": "predicted", "logit": "logit"}

_KNOWN = "|".join(name.replace("_", "[_ ]") for c in CONDITIONS.values() for name in (c.name, c.code))
_LEVEL = LEVEL_PATTERN.replace("_?", "[_/ -]?")
_ROW_IDS = [
    re.compile(rf"^\s*(?P<study_id>.+?)_(?P<condition>{condition})_(?P<level>{_LEVEL})\s*$", re.IGNORECASE)
    for condition in (_KNOWN, ".+?")
]
_PREFIXES = "|".join(sorted(_ROLE_OF_PREFIX, key=len, reverse=True))
_WIDE_COLUMN = re.compile(
    rf"(?:(?P<prefix>{_PREFIXES})_)?(?P<condition>.+?)_(?P<level>{LEVEL_PATTERN})(?:_(?P<field>.+))?"
)
BARE = "bare_column"  # what a wide table holds under a finding's name alone: labels, or else predictions
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


@dataclass(frozen=True)
class LongTable:
    """A table with one row per finding and our names for its columns. `was_wide` if it had one row per study."""

    sheet: Sheet
    was_wide: bool


def open_columns(source: str | Path | pd.DataFrame, options: InputParams, expected: Sequence[str] = ()) -> Sheet:
    """Read a file or a DataFrame, with our names for the columns that have a role. `expected` names other columns."""
    if isinstance(source, pd.DataFrame):
        sheet = as_sheet("DataFrame", source.reset_index(drop=True))
    else:
        named = [slug(name) for names in (*options.columns.values(), expected) for name in names]
        synonyms = [name for names in ROLE_SYNONYMS.values() for name in names]
        hints = [*ROLE_SYNONYMS, *synonyms, *_LESSER_IDS, "condition", "p1", *named]
        sheet = read_sheet(Path(source), ["study_id", "row_id"], hints)
    sheet = _with_declared_roles(sheet, options.columns)
    if "row_id" in sheet:
        _check_row_ids(sheet)
    if "row_id" in sheet and "level" not in sheet:
        sheet = _split_row_ids(sheet)
    return _with_usual_roles(sheet)


def open_table(source: str | Path | pd.DataFrame, options: InputParams) -> LongTable:
    """Read a file or a DataFrame, and bring it into long form."""
    sheet = open_columns(source, options)
    is_wide = "level" not in sheet and any(map(_WIDE_COLUMN.fullmatch, sheet.cells.columns))
    if is_wide:
        sheet = _with_usual_roles(_one_row_per_finding(sheet))
    if "side" in options.columns and "side" in sheet and "condition" in sheet:
        sheet = _with_sides(sheet)
    elif "side" in sheet and "condition" in sheet:
        _check_sides(sheet)
    return LongTable(_with_vectors_spread(sheet), is_wide)


def _with_declared_roles(sheet: Sheet, columns: Mapping[Role, tuple[str, ...]]) -> Sheet:
    """A column that had the name of a declared role makes way. Predictions and labels need not both have a column."""
    roles: dict[str, str] = {}
    for role, names in columns.items():
        ours = [f"p{grade}" for grade in range(len(names))] if len(names) > 1 else [role]
        if all(slug(name) in sheet for name in names):
            roles |= dict(zip(map(slug, names), ours, strict=True))
    displaced = {name: f"other_{name}" for name in roles.values() if name in sheet and name not in roles}
    return sheet.renamed(roles | displaced)


def _with_usual_roles(sheet: Sheet) -> Sheet:
    roles: dict[str, str] = {}
    for role, synonyms in ROLE_SYNONYMS.items():
        found = [name for name in synonyms if name in sheet and role not in sheet]
        if len(found) > 1:
            both = f"both {sheet.header(found[0])} and {sheet.header(found[1])} could be the {role} column"
            raise sheet.error(f"{both}. Say which, as in --column {role}={found[0]}.")
        roles |= dict.fromkeys(found, role)
    sheet = sheet.renamed(roles)
    if "study_id" not in sheet and "patient_id" not in sheet:
        sheet = sheet.renamed(dict.fromkeys([name for name in _LESSER_IDS if name in sheet][:1], "study_id"))
    for name in (name for name in _SPLIT_COLUMNS if name in sheet):
        if "split" not in sheet and sheet.parse(name, slug, optional=True).isin(SPLIT_NAMES).all():
            sheet = sheet.renamed({name: "split"})
    return sheet


def _check_row_ids(sheet: Sheet) -> None:
    """Refuse a study, condition or level column that agrees with `row_id` in some rows and not in others."""
    normalisers = {"study_id": identifier, "condition": condition_name, "level": level_name}
    if not any(column in sheet for column in normalisers):
        return
    # Only a known condition shows where a study id with underscores ends.
    matches = [_ROW_IDS[0].match(text) for text in sheet.cells.row_id.astype("string").fillna("")]
    matched_rows = sheet.rows([match is not None for match in matches])
    for column, normalise in ((column, normalise) for column, normalise in normalisers.items() if column in sheet):
        parts = matched_rows.cells[[]].assign(**{column: [match[column] for match in matches if match]})
        in_row_id, in_column = (
            rows.parse(column, normalise, optional=True).astype("str").str.lstrip("0").map(slug, na_action="ignore")
            for rows in (matched_rows.holding(parts, {}), matched_rows)
        )
        differs = ((in_row_id != in_column) & in_column.notna()).to_numpy()
        if differs.any() and (in_row_id == in_column).any():
            cause = f"row_id and {sheet.header(column)} name different findings"
            raise sheet.error(f"{cause}. Correct or remove one of the two.", matched_rows.cells.index[differs.argmax()])


def _split_row_ids(sheet: Sheet) -> Sheet:
    ids = sheet.cells.row_id.astype("string").fillna("").tolist()
    matches = [_ROW_IDS[0].match(text) or _ROW_IDS[1].match(text) for text in ids]
    if None in matches:
        i = matches.index(None)
        example = "4003253_spinal_canal_stenosis_l4_l5"
        raise sheet.error(f"row_id {ids[i][:80]!r} is not of the form {example}.", sheet.cells.index[i])
    parts = pd.DataFrame([m.groups() for m in matches if m], sheet.cells.index, ["study_id", "condition", "level"])
    return sheet.holding(sheet.cells.drop(columns="row_id").assign(**parts), dict.fromkeys(parts, "row_id"))


def _field_of(match: re.Match[str]) -> str:
    """The long table's column that a wide column fills."""
    role = _ROLE_OF_PREFIX.get(match["prefix"] or "")
    if not match["field"]:
        return role or BARE
    if role in ("logit", "label"):
        return f"{role}_{match['field']}"
    return f"p_{match['field']}" if role and not re.fullmatch(r"p_?\d+", match["field"]) else match["field"]


def _one_row_per_finding(sheet: Sheet) -> Sheet:
    """Unfold columns named `[<prefix>_]<condition>_<level>[_<field>]`."""
    findings: dict[tuple[str, str], dict[str, str]] = {}
    headers: dict[str, str] = {}
    for match in filter(None, map(_WIDE_COLUMN.fullmatch, sheet.cells.columns)):
        fields = findings.setdefault((condition_name(match["condition"]), level_name(match["level"])), {})
        if (field := _field_of(match)) in fields.values() or field in sheet:
            raise sheet.error(f"column {match[0]} repeats an earlier one under another spelling. Remove one.")
        fields[match[0]] = field
        headers.setdefault(field, f"{sheet.header(match[0])} and the like")
    shared = [column for column in sheet.cells.columns if not _WIDE_COLUMN.fullmatch(column)]
    parts = [
        sheet.cells[[*shared, *fields]].rename(columns=fields).assign(condition=condition, level=level)
        for (condition, level), fields in findings.items()
    ]
    headers |= dict.fromkeys(("condition", "level"), "the columns' names")
    return sheet.holding(pd.concat(parts).sort_index(kind="stable"), headers)


def _parse_side(text: str) -> str | None:
    return {"l": "left", "left": "left", "r": "right", "right": "right"}.get(slug(text))


def _check_sides(sheet: Sheet) -> None:
    """Refuse a row whose `side` is not the side that its condition's name starts with.

    A column that agrees in about half of the rows describes something else, such as the side of the symptoms.
    """

    def parse_prefix(text: str) -> str | None:
        return _parse_side(slug(condition_name(text)).partition("_")[0])

    in_column = sheet.parse("side", _parse_side, optional=True)
    in_name = sheet.parse("condition", parse_prefix, optional=True)
    has_both = (in_column.notna() & in_name.notna()).to_numpy()
    differs = has_both & (in_column != in_name).to_numpy()
    if differs.any() and abs(differs.sum() / has_both.sum() - 0.5) > 0.25:
        cause = f"{sheet.header('side')} and {sheet.header('condition')} name different sides"
        raise sheet.error(f"{cause}. Correct or remove one of the two.", sheet.cells.index[differs.argmax()])


def _with_sides(sheet: Sheet) -> Sheet:
    """Put left or right before the name of each one-sided condition."""
    side = (sheet.parse("side", _parse_side, optional=True).astype("str") + " ").fillna("")
    cells = sheet.cells.assign(condition=side + sheet.parse("condition")).drop(columns="side")
    return sheet.holding(cells, {"condition": f"{sheet.header('side')} and {sheet.header('condition')}"})


def _numbers_in(text: str) -> list[str]:
    """The numbers in a cell such as `0.1 0.9` or `[0.1, 0.9]`; none if it is anything else, such as `1,0`."""
    is_list = re.fullmatch(rf"[\[(]?\s*{_NUMBER}([\s,;]+{_NUMBER})+\s*[\])]?", text)
    return re.findall(_NUMBER, text) if is_list and not re.fullmatch(r"\d+,\d+", text) else []


def _with_vectors_spread(sheet: Sheet) -> Sheet:
    """Give each grade its own score column, where one cell holds all of a finding's."""
    for column in (column for column in ("probabilities", "logits", "predicted", BARE) if column in sheet):
        first = sheet.rows(np.arange(len(sheet.cells)) < 1000).parse(column, optional=True).dropna()
        if first.empty or not (k := len(_numbers_in(first.iloc[0]))):
            continue

        def vector(text: str, k: int = k) -> list[str]:
            if len(numbers := _numbers_in(text)) != k:
                raise ValueError(f"is not a list of {k} numbers, as the first one is. Correct it or remove the row")
            return numbers

        names = [f"{'logit_' if column == 'logits' else 'p'}{grade}" for grade in range(k)]
        if names[0] not in sheet:
            spread = [numbers or [""] * k for numbers in sheet.parse(column, vector, optional=True)]
            cells = sheet.cells.drop(columns=column)
            cells[names] = np.array(spread)
            return sheet.holding(cells, dict.fromkeys(names, sheet.header(column)))
    return sheet
