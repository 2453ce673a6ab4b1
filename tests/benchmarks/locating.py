"""From a study's files to its levels, with the finder loaded and by the command, and how that grows with frames."""

import statistics
import tracemalloc

import numpy as np
import pydicom
from inputs import Inputs, lumbar, timed

from lumbarlib.anatomy import SAGITTAL_T2
from lumbarlib.data.phantom import write_phantom
from lumbarlib.data.phantom.quirks import merge_frames
from lumbarlib.imaging.study import open_study
from lumbarlib.localisation.levels import locate_levels

FRAMES = (100, 400, 1600)


def located(source):
    with open_study(source) as study:
        return locate_levels(study)


def multi_frame(study, frames, folder):
    """The study's sagittal T2 as one Enhanced file with many thin frames, each a copy of the nearest slice."""
    with open_study(study) as opened:
        slices = opened.chosen[SAGITTAL_T2][0].slices
    folder.mkdir()
    for i, share in enumerate(np.linspace(0, 1, frames)):
        image = pydicom.dcmread(slices[round(share * (len(slices) - 1))].path)
        position = (1 - share) * slices[0].plane.origin_mm + share * slices[-1].plane.origin_mm
        image.ImagePositionPatient = position.round(4).tolist()
        image.save_as(folder / f"{i}.dcm")
    merge_frames([folder / f"{i}.dcm" for i in range(frames)])
    return folder


def main(inputs: Inputs):
    write_phantom(inputs.scratch / "to_locate", 1, seed=12345)
    synthetic = next((inputs.scratch / "to_locate" / "train_images").iterdir())
    located(synthetic)  # loads the finder
    for name, source in (("synthetic study", synthetic), ("given study", inputs.study)):
        if source:
            seconds = [timed(located, source)[0] for _ in range(9)]
            print(f"{name}: median {statistics.median(seconds):.3f} s of 9, at most {max(seconds):.3f} s")
            print("lumbar locate, with start-up and picture:", lumbar("locate", source, "--out", inputs.scratch / name))
    for frames in FRAMES:
        source = multi_frame(synthetic, frames, inputs.scratch / f"frames_{frames}")
        seconds, rows = timed(located, source)
        tracemalloc.start()
        located(source)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        print(f"{frames} frames (synthetic): {seconds:.2f} s, {peak / 1e6:.0f} MB, {sum(rows.status == 'found')} found")
