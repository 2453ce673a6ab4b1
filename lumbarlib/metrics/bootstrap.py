"""The patient-clustered bootstrap, as sums: a resample only changes how often each patient counts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csc_array

from lumbarlib.errors import InputError

MAX_PATIENT_DRAWS = 250_000_000
TAIL_PROBABILITY = 0.025  # on each side of an interval
_TOTALS_AT_ONCE = 8_000_000
_MOST_COUNTED_IN_SINGLE_PRECISION = 2**20  # exact up to 2**24, which leaves room for patients drawn many times
_AT_ONCE = 64  # resamples per product, so that its result stays in the processor's cache


@dataclass(frozen=True)
class Resamples:
    """`blocks` side by side are (patients, 1 + resamples) counts. Column 0 is the data as they are."""

    patients: pd.Index
    blocks: list[np.ndarray]

    @property
    def draws(self) -> int:
        return sum(block.shape[1] for block in self.blocks)

    def partial_totals(
        self, slots: np.ndarray, patients: np.ndarray, values: np.ndarray, n_slots: int
    ) -> Iterator[np.ndarray]:
        """The columns of `totals`, a few at a time."""
        # Single precision is quicker, and holds counts exactly.
        are_counts = values.dtype == bool and len(values) <= _MOST_COUNTED_IN_SINGLE_PRECISION
        precision = np.float32 if are_counts else np.float64
        per_patient = csc_array((values.astype(precision), (slots, patients)), (n_slots, len(self.patients)))
        width = max(1, _TOTALS_AT_ONCE // max(n_slots, 1))
        for block in self.blocks:
            for start in range(0, block.shape[1], width):
                yield (per_patient @ block[:, start : start + width].astype(precision)).astype(float, copy=False)

    def as_they_are(self) -> Resamples:
        """The data alone, with no resample."""
        return Resamples(self.patients, [self.blocks[0][:, :1]])

    def in_parts(self, draws: int) -> Iterator[Resamples]:
        """The same draws, about this many at a time."""
        step = max(1, draws // _AT_ONCE)
        return (Resamples(self.patients, self.blocks[i : i + step]) for i in range(0, len(self.blocks), step))

    def totals(self, slots: np.ndarray, patients: np.ndarray, values: np.ndarray, n_slots: int) -> np.ndarray:
        """(n_slots, 1 + resamples): add each value to its slot, as often as its patient was drawn.

        Boolean values are counted.
        """
        return np.hstack(list(self.partial_totals(slots, patients, values, n_slots)))


def draw_resamples(patient_ids: pd.Series, resamples: int, seed: int) -> Resamples:
    """Draw patients with replacement. The draw does not depend on the order of the rows."""
    patients, rng = pd.Index(patient_ids.unique()).sort_values(), np.random.default_rng(seed)
    n = len(patients)
    if n * resamples > MAX_PATIENT_DRAWS:
        limit = f"{n:,} patients × {resamples:,} resamples is past the limit of {MAX_PATIENT_DRAWS:,}"
        raise InputError(f"{limit}. Pass --set evaluation.resamples={MAX_PATIENT_DRAWS // n}.")
    blocks = []
    for start in range(0, 1 + resamples, _AT_ONCE):
        counts = np.ones((min(_AT_ONCE, 1 + resamples - start), n), np.uint8)
        for row in counts[1:] if start == 0 else counts:
            row[:] = np.bincount(rng.integers(n, size=n), minlength=n)
        blocks.append(counts.T.copy())
    return Resamples(patients, blocks)


def mean_of_defined(values: np.ndarray) -> np.ndarray:
    """The mean along the first axis of those values that are defined."""
    defined = ~np.isnan(values)
    return np.where(defined, values, 0).sum(axis=0) / np.where(defined.any(axis=0), defined.sum(axis=0), np.nan)


def _between(ordered: np.ndarray, position: np.ndarray) -> np.ndarray:
    """The value at a fractional position along the last axis."""
    below, above = (np.take_along_axis(ordered, f(position).astype(int)[..., None], -1) for f in (np.floor, np.ceil))
    return below[..., 0] + (above - below)[..., 0] * (position % 1)


def quantiles(draws: np.ndarray, shares: Iterable[float]) -> list[np.ndarray]:
    """Each of these quantiles along the last axis, over the draws in which a value is defined."""
    ordered = np.sort(draws, axis=-1)  # NaN sorts last
    last = np.maximum((~np.isnan(draws)).sum(axis=-1) - 1, 0)
    return [_between(ordered, last * share) for share in shares]


def _get_tail_position(draw_count: np.ndarray) -> np.ndarray:
    """The 0-based fractional rank below which a further draw falls with `TAIL_PROBABILITY`."""
    return np.maximum((draw_count + 1) * TAIL_PROBABILITY - 1, 0)


def compute_percentiles(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The 2.5th and 97.5th percentile along the last axis, over the draws that are defined.

    These are NumPy's `method="weibull"`. Its default would lower the coverage when resamples are few.
    """
    ordered = np.sort(draws, axis=-1)  # NaN sorts last
    draw_count = (~np.isnan(draws)).sum(axis=-1)
    position = _get_tail_position(draw_count)
    return _between(ordered, position), _between(ordered, np.maximum(draw_count - 1, 0) - position)


class RunningPercentiles:
    """`compute_percentiles` for (values, draws) that arrive in parts. Only draws that can end in a tail are kept."""

    def __init__(self, values: int, draws: int) -> None:
        self._kept = int(draws * TAIL_PROBABILITY) + 2
        self._lowest = self._highest_negated = np.full((values, 1), np.nan)
        self._defined = np.zeros(values, int)

    def add(self, draws: np.ndarray) -> None:
        self._lowest = np.sort(np.hstack([self._lowest, draws]))[:, : self._kept].copy()
        self._highest_negated = np.sort(np.hstack([self._highest_negated, -draws]))[:, : self._kept].copy()
        self._defined += (~np.isnan(draws)).sum(axis=1)

    def get_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        position = _get_tail_position(self._defined)
        return _between(self._lowest, position), 0 - _between(self._highest_negated, position)
