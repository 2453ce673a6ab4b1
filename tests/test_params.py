import pytest

from lumbarlib.data.declaration import declared_conditions
from lumbarlib.errors import InputError
from lumbarlib.params import Params, load_params
from lumbarlib.search.plan import Inventory, describe
from lumbarlib.sources import PARAMS


@pytest.mark.parametrize("preset", sorted(path.stem for path in PARAMS.glob("*.yml")))
def test_every_preset_plans_and_survives_being_saved(preset):
    params = load_params(preset)
    conditions = declared_conditions(params.cohort)
    inventory = Inventory(dict.fromkeys(conditions, 1000), conditions, conditions=conditions)
    assert "Jobs:" in describe(params, inventory, phantom=True)
    assert str(Params(**params.model_dump(mode="json")).model_dump()) == str(params.model_dump())


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("training.epoch=3", "Did you mean 'epochs'"),
        ("sed=1", "Did you mean 'seed'"),
        ("training.epochs=0", "training.epochs: Input should be greater"),
        ("conditions=[SCZ]", "unknown condition 'SCZ'"),
        ("split.test=0.9", "nothing to train on"),
        ("seed", "expected KEY=VALUE"),
        ("repeats.x=1", "expected KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_named(setting, message):
    with pytest.raises(InputError, match=message):
        load_params("demo", [setting])


def test_a_windows_file_with_spaces_beside_it(tmp_path):
    (tmp_path / "mine.yml").write_text("vit: {variant: micro, lr: 1e-3}")
    (tmp_path / "p.yml").write_bytes("\ufeffconditions: [lss]\r\nsearch: {spaces: mine.yml}\r\n".encode())
    params = load_params(tmp_path / "p.yml", ["training.epochs=3"])
    assert (params.conditions, params.training.epochs) == (("left_subarticular_stenosis",), 3)
    assert params.search.spaces == str(tmp_path / "mine.yml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("training: {epochs: 3}\nseed: 1\ntraining: {patience: 2}", "'training' is given again on line 3"),
    ],
)
def test_a_file_that_would_quietly_fall_back_on_defaults_is_refused(tmp_path, text, message):
    (tmp_path / "p.yml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_params(tmp_path / "p.yml")


def test_an_unknown_preset_suggests_one():
    with pytest.raises(InputError, match="Did you mean 'demo'"):
        load_params("demoo")
