"""A phantom study, and ways to spoil its files."""

import shutil

import numpy as np
import pydicom
import pytest

from lumbarlib.data.phantom.study import plan_study


class StudyCopy:
    def __init__(self, source, folder):
        self.folder = shutil.copytree(source, folder / source.name)
        self.spine = plan_study(0, (int(source.name) - 10**6) // 100).spine
        self.edges_mm = np.array([self.spine.disc_edge_mm(level) for level in range(5)])

    def files(self, sequence):
        """A sequence's files by instance number, which runs right to left or head to foot."""
        paths = [p for p in self.folder.rglob("*.dcm") if sequence in pydicom.dcmread(p).SeriesDescription]
        return sorted(paths, key=lambda path: int(path.stem))

    def rewrite(self, sequence, pixels=None, shift_mm=(0, 0, 0), **tags):
        for path in self.files(sequence):
            image = pydicom.dcmread(path)
            if pixels:
                image.decompress()
                image.set_pixel_data(np.ascontiguousarray(pixels(image.pixel_array), np.uint16), "MONOCHROME2", 12)
            image.ImagePositionPatient = np.add(np.array(image.ImagePositionPatient), shift_mm).round(4).tolist()
            image.update(tags)
            image.save_as(path)

    def remove(self, sequence, which=slice(None)):
        for path in self.files(sequence)[which]:
            path.unlink()


@pytest.fixture
def study_copy(phantom, tmp_path):
    return StudyCopy(sorted((phantom / "train_images").iterdir())[2], tmp_path)
