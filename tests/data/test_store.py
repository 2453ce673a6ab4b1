import numpy as np
import pytest

from lumbarlib.data import cutting, rsna
from lumbarlib.data.census import SLICE
from lumbarlib.data.phantom import write_phantom
from lumbarlib.data.store import build_store


def store_of(folder, kind="crop", quirks=()):
    write_phantom(folder / "data", 1, quirks=quirks)
    return build_store(rsna.read_cohort(folder / "data"), folder / "store", kind)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return store_of(tmp_path_factory.mktemp("plain"))


@pytest.mark.parametrize("quirk", ["jpeg_2000", "jpeg_lossless", "monochrome1", "no_extension", "multi_frame"])
def test_the_encoding_does_not_change_the_crops(plain, tmp_path, quirk):
    assert np.abs(store_of(tmp_path, quirks=[quirk]).crops.astype(int) - plain.crops).max() <= (quirk == "monochrome1")


def test_a_damaged_file_costs_only_its_own_findings(plain, tmp_path):
    store = store_of(tmp_path, quirks=["corrupt_file"])
    lost = (store.index.problem == "corrupt_file").to_numpy()
    assert len(store.index[lost].drop_duplicates(SLICE)) == 1
    assert np.array_equal(store.crops[~lost], plain.crops[~lost])
    other = build_store(rsna.read_cohort(tmp_path / "data"), tmp_path / "other", "other")
    assert (other.index.problem[~lost] == "").all()


def test_an_interrupted_store_resumes_and_decodes_each_slice_once(dataset, tmp_path, monkeypatch):
    reads, read_slice = [], cutting.read_slice

    def counting(path, frame):
        reads.append((path, frame))
        if len(reads) == 150:
            raise KeyboardInterrupt
        return read_slice(path, frame)

    monkeypatch.setattr(cutting, "read_slice", counting)
    with pytest.raises(KeyboardInterrupt):
        build_store(dataset.cohort, tmp_path, workers=1)
    for name in ("crops.u8", "journal.jsonl"):  # as a kill in the middle of a write leaves them
        with (tmp_path / name).open("ab") as file:
            file.write(b"[[12")
    store = build_store(dataset.cohort, tmp_path, workers=1)
    assert store.digest == dataset.store.digest
    assert store.index.equals(dataset.store.index)
    assert len(reads) - len(set(reads)) <= 15  # only the study in flight is read again
