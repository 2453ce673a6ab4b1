"""Canal stenosis probabilities from a user's own SpineNet V2, whose API gives only the most probable grade."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lumbarlib.anatomy import CANAL, level_name
from lumbarlib.errors import InputError
from lumbarlib.predictions.table import probability_columns

_CANAL_OUTPUT, _GRADES = 2, 4


def spinenet_predictions(
    spinenet: Any, discs: Sequence[Mapping[str, Any]], study_id: str, reference: Mapping[str, int] | None = None
) -> pd.DataFrame:
    """One study's rows of a predictions table.

    Parameters
    ----------
    spinenet : a `spinenet.SpineNet`
    discs : what its `get_ivds_from_vert_dicts` returned: a `volume` and a `level_name` for each disc
    reference : reference grades by level, numbered from 1 to 4 as SpineNet numbers them
    """
    grades = {level_name(level): grade for level, grade in (reference or {}).items()}
    if not set(grades.values()) <= set(range(1, _GRADES + 1)):
        raise InputError(f"Reference grades of study {study_id} must run from 1 to {_GRADES}, as SpineNet's do.")
    weight, rows = next(spinenet.grading_model.parameters()), []  # new tensors follow its device and type
    for disc in discs:
        logits = spinenet.grading_model(weight.new_tensor(np.array(disc["volume"]))[None, None])[_CANAL_OUTPUT]
        level = level_name(disc["level_name"])
        label = grades[level] - 1 if level in grades else None
        rows.append([study_id, CANAL, level, label, *logits.detach().double().flatten().softmax(0).tolist()])
    columns = ["study_id", "condition", "level", "label", *probability_columns(_GRADES)]
    return pd.DataFrame(rows, columns=columns).astype({"label": "Int64"})
