"""One trained network of a bundle, from a study's pixels to probabilities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file

from lumbarlib.anatomy import XYZ, Condition
from lumbarlib.imaging.acquisition import Acquisition
from lumbarlib.imaging.native_slices import extract_native_slices
from lumbarlib.imaging.volume import PLANES, VOLUME_PX
from lumbarlib.models.network import Network
from lumbarlib.models.own_code import is_own, read_own_code
from lumbarlib.models.spec import IMAGENET_GREY, Config
from lumbarlib.params import TrainingParams
from lumbarlib.shards.job import WEIGHTS, Job, result
from lumbarlib.training.devices import CPU
from lumbarlib.training.inference import predict_table
from lumbarlib.training.outputs import Readout
from lumbarlib.training.resident import Resident, make_resident
from lumbarlib.training.task import view_planes


@dataclass(frozen=True)
class Volumes:
    """Findings with their images, which are (views, N, planes, H, W). `present`, (views, N), marks those that exist.

    `centres_mm`, (N, planes, 3), is each finding's point on each candidate slice, in patient millimetres.
    """

    findings: pd.DataFrame
    images: np.ndarray
    present: np.ndarray
    centres_mm: np.ndarray

    def select(self, rows: np.ndarray) -> Volumes:
        """The findings at these positions."""
        return Volumes(self.findings.iloc[rows], self.images[:, rows], self.present[:, rows], self.centres_mm[rows])


VolumesByTarget = dict[tuple[str, ...], Volumes]  # by the names of the conditions that a classifier serves


def joined(studies: Sequence[VolumesByTarget]) -> VolumesByTarget:
    return {
        names: Volumes(
            findings=pd.concat([study[names].findings for study in studies], ignore_index=True),
            images=np.concatenate([study[names].images for study in studies], axis=1),
            present=np.concatenate([study[names].present for study in studies], axis=1),
            centres_mm=np.concatenate([study[names].centres_mm for study in studies]),
        )
        for names in studies[0]
    }


@dataclass(frozen=True)
class Classifier:
    conditions: tuple[Condition, ...]
    config: Config
    recipe: TrainingParams
    readout: Readout
    network: Network

    @classmethod
    def load(cls, conditions: tuple[Condition, ...], record: Mapping[str, Any], weights: Path) -> Classifier:
        """From a job's or a bundle's record of `config`, `recipe`, `Network.record` and `Readout.record`."""
        config = Config(**record["config"])
        recipe = TrainingParams(**record["recipe"] | {"pretrained": False})
        make_encoder = read_own_code(config.family).run() if is_own(config.family) else None
        channel_axis = record.get("channel_axis", 1)  # a record without it was trained with that axis
        network = Network(config, recipe, len(conditions[0].grade_names), make_encoder, channel_axis)
        network.load_state_dict(load_file(weights))
        network.grey = tuple(record.get("grey", IMAGENET_GREY))  # which 0.1.0 gave to every encoder
        readout = Readout(record["temperature"], recipe.class_weights, record.get("ordinal_scale"))
        return cls(conditions, config, recipe, readout, network)

    @classmethod
    def of_job(cls, job: Job) -> Classifier | None:
        """None unless the job has left its weights."""
        if not (job.folder / WEIGHTS).exists():
            return None
        return cls.load(job.task.conditions, result(job) | {"config": vars(job.config)}, job.folder / WEIGHTS)

    @property
    def record(self) -> dict[str, Any]:
        return {
            "conditions": self.names,
            "config": self.config.model_dump(),
            "recipe": self.recipe.model_dump(),
            **self.readout.record,
            **self.network.record,
        }

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(condition.name for condition in self.conditions)

    @property
    def sequences(self) -> list[str]:
        """The sequence of each of its views."""
        condition = self.conditions[0]
        views = view_planes(condition, self.recipe)
        return [condition.other_sequence if kind == "other" else condition.sequence for kind, _ in views]

    @property
    def uses_other_plane(self) -> bool:
        return self.conditions[0].other_sequence in self.sequences

    def cut(self, acquisitions: Mapping[str, Acquisition], found: pd.DataFrame) -> Volumes:
        """The rows of `found` that are this model's and that some view shows, with their images."""
        rows = found[found.condition.isin(self.names)]
        images = np.zeros((len(self.sequences), len(rows), PLANES, VOLUME_PX, VOLUME_PX), np.uint8)
        present = np.zeros(images.shape[:2], bool)
        centres_mm = np.repeat(rows[XYZ].to_numpy(float)[:, None], PLANES, axis=1)
        for view, sequence in enumerate(self.sequences):
            acquisition = acquisitions.get(sequence, Acquisition([]))
            for row, point_mm in enumerate(rows[XYZ].to_numpy(float)):
                if self.recipe.slices == 1:
                    if (volume := acquisition.around(point_mm)) is not None:
                        images[view, row], present[view, row] = volume, True
                elif slices := extract_native_slices(acquisition, point_mm):
                    images[view, row], present[view, row], centres_mm[row] = slices.pixels, True, slices.centres_mm
        return Volumes(rows, images, present, centres_mm).select(np.flatnonzero(present.any(axis=0)))

    def resident(self, volumes: Volumes, device: torch.device) -> Resident:
        """Their findings need a `study_id`, and for training a `label`. Where that is absent or blank, it is -1."""
        axial = [is_axial for _, is_axial in view_planes(self.conditions[0], self.recipe)]
        views = list(zip(volumes.images.copy(), axial, strict=True))
        to_mirror = self.conditions if self.recipe.mirror else ()
        findings = volumes.findings.assign(label=volumes.findings.get("label", -1)).fillna({"label": -1})
        return make_resident(findings, views, volumes.present, to_mirror, device)

    def predict(self, volumes: Volumes, device: torch.device = CPU) -> pd.DataFrame:
        """The findings, with their grade and probabilities. They are in full precision on any device."""
        if volumes.findings.empty:
            return volumes.findings
        recipe = self.recipe.model_copy(update={"mixed_precision": False})
        data = replace(self.resident(volumes, device), findings=volumes.findings)
        table = predict_table(self.network.to(device), data, recipe, self.readout)
        self.network.cpu()
        return table
