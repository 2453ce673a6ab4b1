"""Everything that grading needs, as safetensors and JSON.

Nothing in a bundle is ever unpickled, and no code is run but lumbarlib's, timm's and that which the user names.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic import TypeAdapter
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from lumbarlib.anatomy import CANAL, CONDITIONS, SAGITTAL_SEQUENCES, XYZ, Condition
from lumbarlib.conformal import SetPredictor
from lumbarlib.data.labels import FINDING
from lumbarlib.errors import InputError
from lumbarlib.files import read_versioned_json, write_json
from lumbarlib.grading.card import MEASURED, READER, add_reader_points_caveat, collect_caveats
from lumbarlib.grading.classifier import Classifier, VolumesByTarget
from lumbarlib.imaging.study import Study
from lumbarlib.imaging.volume import PLANES
from lumbarlib.localisation.checks import NOT_COVERED
from lumbarlib.localisation.finder import LevelFinder, shipped_finder
from lumbarlib.localisation.findings import NOT_TRAINED, Localiser, locate_findings
from lumbarlib.localisation.refiner import PointRefiner
from lumbarlib.models.network import weights_bytes
from lumbarlib.models.own_code import is_own, read_own_code
from lumbarlib.predictions.ensemble import mean_of
from lumbarlib.predictions.table import SLICE_OFFSET
from lumbarlib.training.devices import CPU
from lumbarlib.wording import OUT_OF_FOLD_CAVEAT

FORMAT_VERSION = 4
SYNTHETIC = "Synthetic: graded by a bundle trained on the phantom. For a real patient these grades mean nothing."


def _sets_file(scale: int) -> str:
    return "sets.json" if scale == 0 else f"sets_{scale + 1}.json"


def file_names(n_classifiers: int, n_scales: int) -> list[str]:
    """What a bundle's folder needs."""
    classifiers = [f"classifier_{i}.safetensors" for i in range(n_classifiers)]
    return ["bundle.json", "localiser.safetensors", *map(_sets_file, range(n_scales)), *classifiers]


def _move_to_selected_slices(rows: pd.DataFrame, volumes: VolumesByTarget) -> pd.DataFrame:
    """Put each point that has a `SLICE_OFFSET` on the slice that decided its grade."""
    offsets = rows.set_index(FINDING)[SLICE_OFFSET].dropna().astype(int)
    points = rows.set_index(FINDING)[XYZ]
    for target in volumes.values():
        keys = pd.MultiIndex.from_frame(target.findings[FINDING])
        moved = keys.isin(offsets.index)
        if moved.any():
            points.loc[keys[moved]] = target.centres_mm[moved, offsets[keys[moved]].to_numpy() + PLANES // 2]
    return rows.assign(**{axis: points[axis].to_numpy() for axis in XYZ})


@dataclass(frozen=True)
class Models:
    """The localiser and the classifiers: a study's way from pixels to probabilities.

    Classifiers of the same conditions are an ensemble, whose probabilities are averaged.
    """

    localiser: Localiser
    classifiers: list[Classifier]

    def locate(self, study: Study, given: pd.DataFrame | None = None) -> pd.DataFrame:
        in_other_plane = [name for model in self.classifiers if model.uses_other_plane for name in model.names]
        return locate_findings(self.localiser, study, in_other_plane, given)

    def assess(self, study: Study, given: pd.DataFrame | None = None) -> pd.DataFrame:
        """A row for each condition and level. Those with a `problem` have no grade."""
        found = self.locate(study, given).assign(study_id="")
        return self.grade(found, self.cut(study, found)).drop(columns="study_id")

    def cut(self, study: Study, found: pd.DataFrame) -> VolumesByTarget:
        """The images at the rows that `locate` gave. The members of an ensemble share theirs."""
        usable = found[found.problem == ""]
        one_of_each = {model.names: model for model in self.classifiers}
        return {names: model.cut(study.acquisitions, usable) for names, model in one_of_each.items()}

    def saliency(self, study: Study, found: pd.DataFrame) -> dict[tuple[str, str, str], np.ndarray]:
        """What each ensemble responded to at these rows; see `grading.saliency`."""
        from lumbarlib.grading.saliency import saliency  # which takes a second to import

        maps: dict[tuple[str, str, str], np.ndarray] = {}
        for names, volumes in self.cut(study, found).items():
            maps |= saliency([model for model in self.classifiers if model.names == names], volumes)
        return maps

    def grade(self, found: pd.DataFrame, volumes: VolumesByTarget, device: torch.device = CPU) -> pd.DataFrame:
        """The rows of any number of studies, with the grades that their `volumes` give.

        Where the classifier chooses among slices, the point is moved onto the slice that it chose.
        """
        graded = pd.concat([model.predict(volumes[model.names], device) for model in self.classifiers])
        if len(graded):
            found = found.merge(mean_of(graded), how="left")
        if SLICE_OFFSET in found:
            found = _move_to_selected_slices(found, volumes)
        ungraded = (found.problem == "") & found.reindex(columns=["predicted"]).predicted.isna()
        known = found.condition.isin([name for model in self.classifiers for name in model.names])
        found.loc[ungraded, "problem"] = NOT_COVERED
        found.loc[~known, "problem"] = NOT_TRAINED
        return found


def _from_version_1(record: dict[str, Any], weights: dict[str, Tensor]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Version 1 had a small network of its own for the levels, and measured offsets from the canal's point.

    The shipped finder takes that network's place. The refiner, the classifiers and the sets stay as they are.
    """
    migrated = {name: value for name, value in weights.items() if name.startswith("refiner.")}
    migrated |= {f"finder.{name}": value for name, value in shipped_finder().state_dict().items()}
    migrated["usual_offset_mm"] = weights["usual_offset_mm"] + torch.tensor(CONDITIONS[CANAL].offset_mm)
    note = "Its figures and sets were measured with the level finder of lumbarlib 0.1.0, which it no longer uses."
    localiser = {"refiner_width": record["localiser_width"], "sides_mm": [0.0]}
    return record | {"localiser": localiser, "card": record["card"] | {"migrated": note}}, migrated


def _from_version_2(record: dict[str, Any], grade_names: tuple[str, ...]) -> dict[str, Any]:
    """Up to version 2 a bundle graded RSNA's conditions, on one scale."""
    conditions = [vars(replace(condition, grade_names=grade_names)) for condition in CONDITIONS.values()]
    return record | {"conditions": conditions, "scales": 1}


def _from_version_3(record: dict[str, Any]) -> dict[str, Any]:
    """Up to version 3 a refiner had a head for each of RSNA's sites, and the finder one set of sides for T1 and T2."""
    sites = ("canal", "foramen", "recess")
    localiser = record["localiser"] | {
        "refiner_heads": {name: sites.index(condition.site) for name, condition in CONDITIONS.items()},
        "sides_mm": dict.fromkeys(SAGITTAL_SEQUENCES, record["localiser"]["sides_mm"]),
    }
    return record | {"localiser": localiser}


def _add_caveats_of_card(sets: SetPredictor, record: dict[str, Any]) -> SetPredictor:
    """Up to version 3, only the card showed that a bundle's guarantee was approximate."""
    card = record["card"]
    caveats = [card["migrated"]] if "migrated" in card else []
    if any("only approximately" in note for note in card.get("notes", [])):
        caveats.append(OUT_OF_FOLD_CAVEAT)
    trained = dict.fromkeys(name for entry in record["classifiers"] for name in entry["conditions"])
    return add_reader_points_caveat(replace(sets, caveats=tuple(caveats)), trained if MEASURED[READER] in card else ())


def _with_named_code(entry: dict[str, Any], files: Sequence[str | Path], folder: Path) -> dict[str, Any]:
    """A classifier's record. A user's own model then points to the one of `files` that holds its code."""
    family = entry["config"]["family"]
    if not is_own(family):
        return entry
    copy, _, name = family.rpartition(":")
    for file in files:
        if read_own_code(f"{file}:{name}").digest == entry["code"]:
            return entry | {"config": entry["config"] | {"family": f"{file}:{name}"}}
    cause = (
        "none of the files named holds the code that it was trained with" if files else "a bundle runs no code unasked"
    )
    raise InputError(
        f"{folder}: its model {name} is someone's own code, and {cause}. Name the file with --model, or as "
        f"`model_code` in Python. You can name the bundle's copy, {folder / Path(copy).name}, once you have read it."
    )


@dataclass(frozen=True)
class Bundle:
    """`card` says what the models were trained on and how they did; `card["synthetic"]` marks the phantom.

    `all_sets` has a set predictor for each scale.
    """

    models: Models
    all_sets: list[SetPredictor]
    card: dict[str, Any]

    @property
    def conditions(self) -> dict[str, Condition]:
        return self.models.localiser.conditions

    @property
    def sets(self) -> SetPredictor:
        """The set predictor of its first scale, which for most bundles is the only one."""
        return self.all_sets[0]

    @property
    def caveats(self) -> list[str]:
        """Why its coverage guarantee is only approximate. Empty if the guarantee is exact."""
        return collect_caveats(self.all_sets)

    @property
    def warning(self) -> str:
        """What every page and summary of its grades must say. Empty if there is nothing."""
        sentences = [SYNTHETIC] if self.card["synthetic"] else []
        if self.caveats:
            sentences += ["The coverage of the prediction sets is approximate.", *self.caveats]
        return " ".join(sentences)

    def sets_of(self, condition: str) -> SetPredictor | None:
        """None for a condition that no test patient had, so that its sets could not be calibrated."""
        return next((sets for sets in self.all_sets if sets.serves(condition)), None)

    def save(self, folder: Path) -> None:
        folder.mkdir()
        localiser = self.models.localiser
        (folder / "localiser.safetensors").write_bytes(weights_bytes(localiser))
        records = []
        for i, model in enumerate(self.models.classifiers):
            (folder / f"classifier_{i}.safetensors").write_bytes(weights_bytes(model.network))
            records.append(model.record)
            if is_own(model.config.family):
                code = read_own_code(model.config.family)
                copy = f"model_{code.digest[:8]}.py"
                (folder / copy).write_text(code.source, encoding="utf-8")
                records[-1]["config"]["family"] = f"{copy}:{code.name}"
                records[-1]["code"] = code.digest
        for scale, sets in enumerate(self.all_sets):
            sets.save(folder / _sets_file(scale))
        content = {
            "card": self.card,
            "conditions": [vars(condition) for condition in self.conditions.values()],
            "scales": len(self.all_sets),
            "localiser": {
                "refiner_width": localiser.refiner and localiser.refiner.width,
                "refiner_heads": localiser.refiner and localiser.refiner.heads,
                "sides_mm": localiser.sides_mm,
            },
            "classifiers": records,
        }
        write_json(folder / "bundle.json", FORMAT_VERSION, content)

    @classmethod
    def load(cls, folder: str | Path, model_code: str | Path | Sequence[str | Path] = ()) -> Bundle:
        """Open a bundle of any version. `model_code` names the file or notebook of a model that is a user's own."""
        folder = Path(folder)
        files = [model_code] if isinstance(model_code, str | Path) else model_code
        if not (folder / "bundle.json").is_file():
            raise InputError(f"{folder}: has no bundle.json. Name the bundle folder that `lumbar book` wrote.")
        version, record = read_versioned_json(folder / "bundle.json", FORMAT_VERSION)
        try:
            all_sets = [SetPredictor.load(folder / _sets_file(scale)) for scale in range(record.get("scales", 1))]
            weights = load_file(folder / "localiser.safetensors")
            if version == 1:
                record, weights = _from_version_1(record, weights)
            if version <= 2:
                record = _from_version_2(record, all_sets[0].grade_names)
            if version <= 3:
                record = _from_version_3(record)
                all_sets = [_add_caveats_of_card(sets, record) for sets in all_sets]
            conditions = {one.name: one for one in TypeAdapter(list[Condition]).validate_python(record["conditions"])}
            width, heads = record["localiser"]["refiner_width"], record["localiser"]["refiner_heads"]
            refiner = PointRefiner(width, heads) if width else None
            localiser = Localiser(conditions, LevelFinder(), refiner, record["localiser"]["sides_mm"])
            localiser.load_state_dict(weights)
            classifiers = [
                Classifier.load(
                    tuple(conditions[name] for name in entry["conditions"]),
                    _with_named_code(entry, files, folder),
                    folder / f"classifier_{i}.safetensors",
                )
                for i, entry in enumerate(record["classifiers"])
            ]
            card = record["card"] | {"synthetic": bool(record["card"]["synthetic"])}
            return cls(Models(localiser, classifiers), all_sets, card)
        except InputError:
            raise
        except (OSError, KeyError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
            raise InputError(f"{folder}: the bundle is damaged ({str(error)[:200]}). Copy it again.") from None
