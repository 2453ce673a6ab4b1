"""The ROI store against paper 1's way, on one core. The baseline too decodes each file only once."""

import shutil

import numpy as np
import pydicom
from inputs import Inputs, lumbar, timed
from PIL import Image

from lumbarlib.data.rsna import read_cohort
from lumbarlib.data.store import build_store


def papers_way(cohort, points, folder):
    folder.mkdir(exist_ok=True)
    for (study, series, instance), rows in points.groupby(["study_id", "series_id", "instance_number"]):
        dataset = pydicom.dcmread(cohort.study_folder(study) / series / f"{instance}.dcm")
        dataset.pixel_array_options(decoding_plugin="pydicom")  # what pydicom uses when installed alone
        values = dataset.pixel_array.astype(np.float32) * float(dataset.get("RescaleSlope", 1))
        values += float(dataset.get("RescaleIntercept", 0))
        low, high = np.percentile(values, [1, 99])
        grey = ((np.clip(values, low, high) - low) / (high - low) * 255).astype(np.uint8)
        height, width = (max(16, round(side / 8)) for side in grey.shape)
        for row in rows.itertuples():
            left, top = round(row.x - width / 2), round(row.y - height / 2)
            patch = Image.fromarray(grey[max(top, 0) : top + height, max(left, 0) : left + width])
            patch.resize((64, 64), Image.Resampling.LANCZOS).save(folder / f"{row.Index}.png")


def main(inputs: Inputs):
    cohort, ours, theirs = read_cohort(inputs.cohort()), [], []
    for _ in range(2):  # the first round also warms the file cache
        shutil.rmtree(inputs.scratch / "store", ignore_errors=True)
        seconds, store = timed(build_store, cohort, inputs.scratch / "store", "crop", 1)
        points = store.index[store.index.problem == ""]
        ours.append(seconds)
        theirs.append(timed(papers_way, cohort, points, inputs.scratch / "png")[0])
    slow, fast = min(theirs), min(ours)
    gap = max(
        np.abs(np.asarray(Image.open(inputs.scratch / "png" / f"{i}.png"), int) - store.crops[i]).max()
        for i in points.index
    )
    print(f"{len(points):,} crops: paper's way {slow:.1f} s, ours {fast:.1f} s: {slow / fast:.1f} times")
    print(f"largest difference: {gap} grey levels")
    print("lumbar audit --no-html:", lumbar("audit", cohort.root, "--out", inputs.scratch / "audit", "--no-html"))
