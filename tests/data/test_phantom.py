import numpy as np
import pytest

from lumbarlib.anatomy import CONDITIONS, LEVELS
from lumbarlib.data.images import RsnaImages
from lumbarlib.data.phantom import write_phantom
from lumbarlib.data.phantom.spine import draw_spine
from lumbarlib.data.phantom.study import plan_study
from lumbarlib.errors import InputError
from lumbarlib.imaging.header import read_header


def test_the_same_seed_writes_the_same_bytes_whatever_the_cohort_size(phantom, tmp_path):
    write_phantom(tmp_path / "again", 1, seed=0)
    paths = list((tmp_path / "again").rglob("*.dcm"))
    assert len(paths) == 41
    assert all(path.read_bytes() == (phantom / path.relative_to(tmp_path / "again")).read_bytes() for path in paths)
    assert plan_study(1, 0).spine.latent[0, 0] != plan_study(0, 0).spine.latent[0, 0]


def test_a_folder_with_files_is_not_overwritten(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(InputError, match="not empty"):
        write_phantom(tmp_path, 1)


def test_grades_have_rsna_prevalence_and_go_together_within_a_patient():
    rng = np.random.default_rng(0)
    grades = np.array([draw_spine(rng).grades() for _ in range(1500)])
    published = 1 - np.array([8335 / 9495, 7671 / 9860, 7681 / 9825, 6515 / 8990, 6507 / 9020])  # paper 1, A.1
    assert (grades >= 2).mean(axis=(0, 2)) == pytest.approx(published, abs=0.03)
    assert (grades[:, 0] >= 2).mean(axis=0).argmax() == LEVELS.index("L4/L5")
    assert np.corrcoef(grades[:, 3, 3], grades[:, 4, 3])[0, 1] > 0.4


def test_landmarks_project_onto_their_marks_through_the_written_headers(dataset):
    """Covers oblique slabs, reversed numbering and a multi-frame file, since the cohort has every quirk."""
    errors_mm = []
    for study_id, points in dataset.audit.usable.groupby("study_id"):
        spine, folder = plan_study(0, (int(study_id) - 10**6) // 100).spine, dataset.cohort.study_folder(study_id)
        for point in points.itertuples():
            path, frame = RsnaImages(folder).file_of(point.series_id, point.instance_number)
            plane, landmark = (
                read_header(path).planes[frame],
                spine.landmark_mm(point.condition, LEVELS.index(point.level)),
            )
            errors_mm.append(np.hypot(*(plane.patient_to_pixel(landmark) - (point.x, point.y)) * plane.spacing_mm))
            assert (
                landmark[0] - spine.landmark_mm("spinal_canal_stenosis", LEVELS.index(point.level))[0]
            ) * CONDITIONS[point.condition].side >= 0
    assert np.mean(errors_mm) < 1  # the synthetic reader clicks with an SD of 0.6 mm


def test_both_planes_show_the_same_anatomy_at_a_point(dataset):
    """Along the line where the two T2 planes cross, their pixels rise and fall together, to within 1 mm."""
    canal = dataset.audit.usable.query("condition == 'spinal_canal_stenosis' and series_description != 'Sagittal T1'")
    rows = canal.crop.astype(int)
    sagittal = dataset.roi_store("own").crops[rows][:, 2, 47:49, :].mean(axis=1)
    axial = dataset.roi_store("other").crops[rows][:, 2, :, 47:49].mean(axis=2)
    shifts = np.arange(-8, 9)
    best = [
        shifts[np.argmax([np.corrcoef(a[16:80], np.roll(b, s)[16:80])[0, 1] for s in shifts])]
        for a, b in zip(sagittal, axial, strict=True)
    ]
    assert np.mean(np.abs(best) * 54 / 96 <= 1) > 0.9


@pytest.mark.parametrize(
    "options", [{"studies": 50_001}, {"studies": 0}, {"seed": -1}, {"workers": 0}, {"plane_gap_sd": -1}]
)
def test_the_limits_of_the_command_apply_before_anything_is_written(tmp_path, options):
    with pytest.raises(InputError, match=next(iter(options))):
        write_phantom(tmp_path / "phantom", **{"studies": 1} | options)
    assert not (tmp_path / "phantom").exists()
