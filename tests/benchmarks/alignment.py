"""Detections and false alarms of the cross-series check, on studies whose series are known to agree.

    python tests/benchmarks/alignment.py STUDY...

Each study is tested with both sagittal series and with each alone, as it is and after each displacement.
"""

import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd

from lumbarlib.anatomy import AXIAL_T2, SAGITTAL_T1, SAGITTAL_T2
from lumbarlib.imaging.study import open_study
from lumbarlib.localisation.checks import disagreements
from lumbarlib.localisation.finder import shipped_finder
from lumbarlib.localisation.levels import find_levels, no_levels

SAGITTAL = (SAGITTAL_T2, SAGITTAL_T1)


def shift_slices(slices, shift_mm):
    return [replace(one, plane=replace(one.plane, origin_mm=one.plane.origin_mm + shift_mm)) for one in slices]


def flip_columns(slices):
    return [
        replace(
            one,
            plane=replace(
                one.plane, origin_mm=one.plane.pixel_to_patient([one.shape[1] - 1, 0]), across=-one.plane.across
            ),
        )
        for one in slices
    ]


def reverse_order(slices):
    return [replace(one, plane=other.plane) for one, other in zip(slices, slices[::-1], strict=True)]


def list_cases():
    """(name, sequence, transform of its slices)."""
    cases = [("unchanged", AXIAL_T2, list)]
    for name, axis, sizes_mm in (("z", 2, (2, 10, 15, 20, 35, 50, 70, 100)), ("x", 0, (15,))):
        for size_mm in sizes_mm:
            for shift_mm in (size_mm * np.eye(3)[axis], -size_mm * np.eye(3)[axis]):
                cases.append((f"axial {name} ±{size_mm} mm", AXIAL_T2, lambda s, mm=shift_mm: shift_slices(s, mm)))
    cases.append(("axial mirrored", AXIAL_T2, flip_columns))
    return cases + [("sagittal mirrored", sequence, reverse_order) for sequence in SAGITTAL]


def measure_study(source):
    with open_study(source) as study:
        original_levels = {sequence: find_levels(shipped_finder(), study, sequence) for sequence in SAGITTAL}
        for name, sequence, transform in list_cases():
            series = [replace(one, slices=transform(one.slices)) for one in study.chosen[sequence]]
            changed = replace(study, chosen=study.chosen | {sequence: series})
            levels = dict(original_levels)
            if sequence in SAGITTAL:
                levels[sequence] = find_levels(shipped_finder(), changed, sequence)
            for absent in {"", *SAGITTAL} - {sequence}:
                started = time.process_time()
                reasons = disagreements(changed, levels | ({absent: no_levels(absent, "absent")} if absent else {}))
                yield {
                    "study": source,
                    "case": name,
                    "absent": absent,
                    "flagged": bool(reasons[sequence]),
                    "others_flagged": any(reasons[other] for other in reasons if other != sequence),
                    "reason": "; ".join(reasons[sequence]),
                    "seconds": time.process_time() - started,
                }


if __name__ == "__main__":
    results = pd.DataFrame([row for source in sys.argv[1:] for row in measure_study(source)])
    totals = {"trials": ("flagged", "size"), "flagged": ("flagged", "sum"), "others": ("others_flagged", "sum")}
    print(results.groupby("case", sort=False).agg(**totals, seconds=("seconds", "median")))
