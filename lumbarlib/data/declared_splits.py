"""The splits, folds and external patients that a cohort's own sheet declares."""

import pandas as pd

from lumbarlib.anatomy import slug
from lumbarlib.data.layouts import SPLIT_NAMES
from lumbarlib.data.splits import PARTS
from lumbarlib.errors import InputError, suggestion
from lumbarlib.params import SplitParams
from lumbarlib.tables import Sheet, identifier

_FOLD_COLUMNS = ("fold", "kfold", "cv_fold")


def _part(text: str) -> str:
    if SPLIT_NAMES.get(slug(text)) not in PARTS:
        raise ValueError("is an unknown split. Use train, validation or test, or name folds in a column called fold")
    return SPLIT_NAMES[slug(text)]


def _is_external(sheet: Sheet, options: SplitParams) -> pd.Series:
    """Which rows have one of the values that `split.external` names."""
    external = pd.Series(False, sheet.cells.index)
    for name, values in options.external.items():
        column = sheet.column_headed(name)
        if column is None:
            raise InputError(f"split.external: {sheet.source} has no column {name}. {suggestion(name, sheet.original)}")
        cells = sheet.parse(column, identifier, optional=True).fillna("").astype(str)
        for value in values:
            matches = cells.map(slug) == slug(value)
            if not matches.any():
                known = sorted(set(cells) - {""})[:30]
                raise InputError(f"split.external: no row has {value!r} as its {name}. {suggestion(value, known)}")
            external |= matches.to_numpy()
    return external


def require_one_value(sheet: Sheet, owners: pd.Series, values: pd.Series, complaint: str) -> None:
    """Stop at the first row that gives its owner, such as its patient, a second value."""
    pairs = pd.DataFrame({"owner": owners.to_numpy(), "value": values.to_numpy()}, sheet.cells.index).drop_duplicates()
    second = pairs.duplicated("owner").to_numpy()
    if second.any():
        first_row = pairs.index[(pairs.owner == pairs.owner.to_numpy()[second.argmax()]).argmax()]
        cause = f"{complaint} than in row {first_row}"
        raise sheet.error(f"{cause}. Give all of their rows the same one.", pairs.index[second.argmax()])


def declared_splits(sheet: Sheet, patients: pd.Series, options: SplitParams) -> tuple[dict[str, pd.Series], list[str]]:
    """The `split` and `fold` of each row, as far as they are declared, and the sheet's columns that they come from.

    A `split` of "" leaves the patient to be drawn. Test patients have no fold.
    """
    used = [name for name in ("split", *_FOLD_COLUMNS) if name in sheet and options.from_sheet]
    fold_column = next((name for name in used if name != "split"), None)
    split = pd.Series("", sheet.cells.index, dtype=str)
    if "split" in used:
        split = sheet.parse("split", _part, optional=fold_column is not None).fillna("").astype(str)
    split = split.mask(_is_external(sheet, options).to_numpy(), "test")

    columns = {}
    if fold_column:
        fold = sheet.parse(fold_column, lambda text: slug(identifier(text)) or text, optional=True).fillna("")
        split = split.mask((fold.map(SPLIT_NAMES) == "test").to_numpy(), "test")
        sheet.rows(split != "test").parse(fold_column)  # which refuses an empty cell
        columns["fold"] = fold.astype(str).mask((split == "test").to_numpy(), "")
        require_one_value(sheet, patients, columns["fold"], "this patient is in another fold")
        count = columns["fold"][columns["fold"] != ""].nunique()
        if count < 2 or options.folds not in (None, count):
            wanted = f"split.folds is {options.folds}" if options.folds else "cross-validation needs two"
            remedy = "Correct one of them, or set split.from_sheet: false"
            raise sheet.error(f"its column {sheet.header(fold_column)} names {count} folds, but {wanted}. {remedy}.")
    if (split != "").any():
        require_one_value(sheet, patients, split, "this patient is in another split")
        columns["split"] = split
    return columns, used
