"""Made-up DICOM studies, whose pixels do not matter."""

from types import SimpleNamespace

import numpy as np
import pytest
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

SAGITTAL, AXIAL, CORONAL = [0, 1, 0, 0, 0, -1], [1, 0, 0, 0, 1, 0], [1, 0, 0, 0, 0, -1]
GROUPS = {
    "PlanePositionSequence": {"ImagePositionPatient": "ImagePositionPatient"},
    "PlaneOrientationSequence": {"ImageOrientationPatient": "ImageOrientationPatient"},
    "PixelMeasuresSequence": {"PixelSpacing": "PixelSpacing", "SliceThickness": "SliceThickness"},
    "MREchoSequence": {"EchoTime": "EffectiveEchoTime"},
    "MRTimingAndRelatedParametersSequence": {"RepetitionTime": "RepetitionTime"},
    "MRModifierSequence": {"InversionTime": "InversionTimes"},
    "MRImageFrameTypeSequence": {"ImageType": "FrameType"},
    "MRDiffusionSequence": {"DiffusionBValue": "DiffusionBValue"},
}


def series(number, slices=11, cosines=SAGITTAL, z=0.0, grey=1, **tags):
    """Classic images of a T2, unless the tags say otherwise. Every pixel of one is `grey`, which tells series apart."""
    images = []
    across, down = np.reshape(cosines, (2, 3))
    for i in range(slices):
        image = Dataset()
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        position = (0, 0, z) - 128 * (across + down) + 4 * (i - slices // 2) * np.cross(across, down)
        usual = {
            "SOPClassUID": uid.MRImageStorage,
            "SOPInstanceUID": uid.generate_uid(),
            "Modality": "MR",
            "StudyInstanceUID": "2.25.1",
            "SeriesInstanceUID": f"2.25.1.{number}",
            "SeriesNumber": number,
            "InstanceNumber": i + 1,
            "ImageOrientationPatient": list(cosines),
            "ImagePositionPatient": position.round(3).tolist(),
            "PixelSpacing": [16, 16],
            "EchoTime": 100,
            "RepetitionTime": 3500,
        }
        for keyword, value in (usual | tags).items():
            if value is not None:
                setattr(image, keyword, value)
        image.set_pixel_data(np.full((17, 17), grey, np.uint16), "MONOCHROME2", 12, generate_instance_uid=False)
        images.append(image)
    return images


def enhanced(images):
    """The same images as one multi-frame file for each series."""
    files = []
    for series_uid in dict.fromkeys(image.SeriesInstanceUID for image in images):
        own = [image for image in images if image.SeriesInstanceUID == series_uid]
        frames = []
        for image in own:
            frames.append(Dataset())
            for group, keywords in GROUPS.items():
                item = Dataset()
                for classic in (keyword for keyword in keywords if keyword in image):
                    setattr(item, keywords[classic], image[classic].value)
                    delattr(image, classic)
                setattr(frames[-1], group, [item])
        pixels, file = np.array([image.pixel_array for image in own]), own[0]
        file.SOPClassUID, file.PerFrameFunctionalGroupsSequence = uid.EnhancedMRImageStorage, frames
        file.ImageType = ["ORIGINAL", "PRIMARY", "MIXED", "MIXED"]
        file.set_pixel_data(pixels, "MONOCHROME2", 12, generate_instance_uid=False)
        files.append(file)
    return files


@pytest.fixture
def scanner(tmp_path):
    def save(images, name="study"):
        """The files are named in a shuffled order."""
        (folder := tmp_path / name).mkdir(parents=True)
        for number, image in zip(np.random.default_rng(0).permutation(len(images)), images, strict=True):
            image.save_as(folder / f"IM{number}", enforce_file_format=True)
        return folder

    return SimpleNamespace(series=series, enhanced=enhanced, save=save)
