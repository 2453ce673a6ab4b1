"""Run a network on resident findings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lumbarlib.anatomy import LEVELS
from lumbarlib.models.network import Network
from lumbarlib.params import TrainingParams
from lumbarlib.predictions.table import SLICE_OFFSET
from lumbarlib.training.devices import has_bfloat16
from lumbarlib.training.outputs import Readout
from lumbarlib.training.resident import Resident
from lumbarlib.training.slice_selection import get_inference_offsets
from lumbarlib.training.views import Distortion, render, undistorted

_VIEW_DROPOUT = 0.15  # how often fused training hides each view, so that a missing plane is nothing new
_EXTRA_VIEWS = (((1.5, 0), 1.1), ((-1.5, 0), 1.1), ((0, 1.5), 0.9), ((0, -1.5), 0.9))  # shift in mm, and zoom
Perturbation = Callable[[int], Distortion]  # gives the distortion of a batch of that many findings


@dataclass(frozen=True)
class BatchOutputs:
    """`logits` is (distortions, rows, K), and `slice_log_weights` (distortions, rows, candidate slices)."""

    logits: Tensor
    slice_log_weights: Tensor


def half_precision(network: Network, device: torch.device, recipe: TrainingParams) -> torch.dtype | None:
    """bfloat16 where the hardware has it and float16 on older cards. None stands for float32."""
    if not recipe.mixed_precision:
        return None
    if device.type == "cuda":
        return torch.bfloat16 if has_bfloat16(device) else torch.float16
    return torch.bfloat16 if network.bfloat16_on_cpu and has_bfloat16(device) else None


def _shift_to_slices(distortions: Sequence[Distortion | None], slice_offsets: Tensor) -> list[Distortion]:
    """Each distortion once for each column of (rows, candidates) offsets."""
    bases = [distortion or undistorted(len(slice_offsets), slice_offsets.device) for distortion in distortions]
    return [replace(base, shift_planes=base.shift_planes + offsets) for offsets in slice_offsets.T for base in bases]


def forward_batch(
    network: Network,
    data: Resident,
    rows: Tensor,
    recipe: TrainingParams,
    distortions: Sequence[Distortion | None],
    slice_offsets: Tensor | None = None,
) -> BatchOutputs:
    """One pass through the network. `slice_offsets`, (rows, candidates), are the slices that it chooses among."""
    copies = len(distortions)
    transforms = distortions if slice_offsets is None else _shift_to_slices(distortions, slice_offsets)
    stored = data.images.index_select(1, rows)
    images = torch.stack([torch.cat([render(view, recipe, transform) for transform in transforms]) for view in stored])
    present = data.present[:, rows]
    if network.training and len(present) == 2:
        draw = torch.rand(len(rows), device=rows.device)
        hidden = torch.stack([draw < _VIEW_DROPOUT, draw > 1 - _VIEW_DROPOUT])
        present = present * ~(hidden & (present.flip(0) > 0))
    stack = torch.cat([data.stack[rows] * copies + copy for copy in range(copies)])  # so that copies stay apart
    half = half_precision(network, rows.device, recipe)
    with torch.autocast(rows.device.type, half, enabled=half is not None):
        candidates = network.encode(images, present.repeat(1, len(transforms))).unflatten(0, (-1, len(stack)))
        features, slice_log_weights = network.pool_slices(candidates)
        logits = network.classify(features, data.level[rows].repeat(copies), stack)
    return BatchOutputs(logits.float().unflatten(0, (copies, -1)), slice_log_weights.unflatten(0, (copies, -1)))


def _make_test_views(base: Distortion | None, rows: Tensor, recipe: TrainingParams) -> list[Distortion | None]:
    views = [base]
    if recipe.test_time_augmentation:
        base = base or undistorted(len(rows), rows.device)
        for shift_mm, zoom in _EXTRA_VIEWS:
            shifted_mm = base.shift_mm + base.shift_mm.new_tensor(shift_mm)
            views.append(replace(base, shift_mm=shifted_mm, zoom=base.zoom * zoom))
    return views


@torch.no_grad()
def _predict(
    network: Network, data: Resident, recipe: TrainingParams, disturb: Perturbation | None
) -> tuple[np.ndarray, np.ndarray]:
    """(N, K) logits, and the (N,) offset of the slice with the most weight, in the stored order of planes."""
    network.eval()
    logits = torch.empty(len(data.label), network.n_grades, device=data.images.device)
    selected = torch.zeros_like(data.label)
    batch_size = 256 if logits.is_cuda else 16
    for rows in data.batches(batch_size):
        views = _make_test_views(disturb(len(rows)) if disturb else None, rows, recipe)
        offsets = get_inference_offsets(data, rows, recipe) if recipe.slices > 1 else None
        views_per_pass = max(1, batch_size * len(LEVELS) // len(rows))  # the views of one study take one pass
        passes = [views[first : first + views_per_pass] for first in range(0, len(views), views_per_pass)]
        outputs = [forward_batch(network, data, rows, recipe, some, offsets) for some in passes]
        logits[rows] = torch.cat([output.logits for output in outputs]).mean(0)
        if offsets is not None:
            weights = torch.cat([output.slice_log_weights for output in outputs]).exp().mean(0)
            selected[rows] = offsets.gather(1, weights.argmax(1, keepdim=True))[:, 0]
    return logits.cpu().numpy().astype(float), selected.cpu().numpy()


def predict_logits(
    network: Network, data: Resident, recipe: TrainingParams, disturb: Perturbation | None = None
) -> np.ndarray:
    """(N, K) logits in the order of `data.findings`."""
    return _predict(network, data, recipe, disturb)[0]


def predict_table(
    network: Network, data: Resident, recipe: TrainingParams, readout: Readout, disturb: Perturbation | None = None
) -> pd.DataFrame:
    """The findings of `data` with their grades and probabilities, and `SLICE_OFFSET` if the network chooses a slice."""
    logits, offsets = _predict(network, data, recipe, disturb)
    table = readout.table(data.findings, logits)
    if recipe.slices > 1:
        table[SLICE_OFFSET] = np.where(data.is_mirrored, -offsets, offsets)
    return table
