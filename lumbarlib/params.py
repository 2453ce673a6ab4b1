"""Typed, validated parameters, read from a preset or a YAML file."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from lumbarlib.anatomy import CONDITIONS, MAX_GRADES, SEQUENCES, Condition, condition_name, sequence_name, slug
from lumbarlib.errors import InputError, suggestion
from lumbarlib.sources import PARAMS

PAPER_FAMILIES = ("vit", "maxvit", "convnext", "efficientnet", "vit3d", "maxvit3d", "convnext3d", "efficientnet3d")
MAX_READERS = 20
Inputs = Literal["crop", "slice", "adjacent", "volume"]
Planes = Literal["own", "sagittal", "axial", "fused"]
Selection = Literal["log_loss", "qwk", "macro_f1", "accuracy"]
Share = Annotated[float, Field(gt=0, lt=1)]
Count = Annotated[int, Field(ge=1)]
Role = Literal[
    "study_id", "patient_id", "condition", "side", "level",
    "label", "predicted", "probabilities", "model", "run", "split", "fold",
]  # fmt: skip


def _as_text(item: Any) -> Any:
    if isinstance(item, bool):  # YAML reads yes, no, true and false as these
        return "yes|true=Yes" if item else "no|false=No"
    return str(item) if isinstance(item, Real) else item


def _as_texts(value: Any) -> Any:
    """A number or a single text stands for a list of one, and a number in a list for its text."""
    if isinstance(value, Mapping):
        return value
    values = [value] if isinstance(value, str | int | float) else value
    return [_as_text(item) for item in values or ()]


def _known_sequence(text: str) -> str:
    if sequence_name(text) not in SEQUENCES:
        raise ValueError(f"unknown sequence {text!r}. Choose from: Sagittal T1, Sagittal T2, Axial T2.")
    return sequence_name(text)


def _with_whole_path(family: str) -> str:
    """A model of the user's own, `FILE:NAME`, must be found by workers that start in other folders."""
    file, colon, name = family.rpartition(":")
    return f"{Path(file).absolute()}:{name}" if colon else family


Texts = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]
ConditionName = Annotated[str, AfterValidator(condition_name)]
Family = Annotated[str, AfterValidator(_with_whole_path)]
Millimetres = Annotated[float, Field(ge=-100, le=100)]


class Section(BaseModel):
    """An immutable group of parameters in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, validate_default=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggestion(str(key), cls.model_fields)}")
        return values


class PhantomParams(Section):
    studies: int = Field(300, ge=1, le=50_000, description="Size of the synthetic cohort used when no data is given")
    quirks: bool = Field(True, description="Give some studies the irregularities of real data")
    plane_gap_sd: float = Field(0, ge=0, le=2, description="How much of each finding's narrowing only one plane shows")


class ConditionParams(Section):
    """One condition of a declared cohort. The manual explains the fields."""

    column: str | None = None
    scale: Texts = ()
    sequence: Annotated[str, AfterValidator(_known_sequence)] | None = None
    side: Literal["left", "right"] | None = None
    site: Literal["disc", "canal", "foramen", "recess"] | None = None
    offset_mm: tuple[Annotated[float, Field(ge=0, le=100)], Millimetres, Millimetres] | None = None


class CohortParams(Section):
    sheet: str | None = Field(None, description="The file of grades in the data folder. Without one, RSNA's layout")
    images: str = Field("images", description="The folder there that holds a folder or zip for each study")
    conditions: dict[ConditionName, ConditionParams] = Field({}, description="What is graded. Default: RSNA's five")
    points: str | None = Field(None, description="A file of points, which win over the level finder's and the reader's")
    external: str | None = Field(None, description="A second data folder of the same form, used only for testing")

    @model_validator(mode="after")
    def _has_its_sheet(self) -> Self:
        if (self.conditions or self.external) and not self.sheet:
            raise ValueError("needs `sheet`, the name of the file of grades within the data folder")
        return self


class SplitParams(Section):
    validation: Share = Field(0.15, description="Share of patients that selects epochs and configurations")
    test: Share = Field(0.15, description="Share of patients held out")
    redraw_test: bool = Field(False, description="Redraw the test patients for each repeat, as paper 1 does")
    folds: Annotated[int, Field(ge=2, le=20)] | None = Field(None, description="Cross-validate with this many folds")
    from_sheet: bool = Field(True, description="Follow the `split` or `fold` column of the labels, if there is one")
    external: dict[str, Texts] = Field({}, description="By column, the values that mark external test patients")

    @model_validator(mode="after")
    def _leaves_training(self) -> Self:
        if self.folds and self.redraw_test:
            raise ValueError("redraw_test cannot be used with folds, which test on every patient")
        if self.validation + self.test >= 1:
            raise ValueError("validation and test leave nothing to train on")
        return self


class TrainingParams(Section):
    epochs: Count = Field(50, description="Length of the cosine schedule")
    patience: Count | None = Field(
        5, description="Epochs without improvement before stopping. With null, the last epoch is kept and not the best"
    )
    select_on: Selection = Field("qwk", description="Validation metric that picks epochs and configurations")
    pretrained: bool = Field(True, description="Start from ImageNet weights, in the families that have them")
    inputs: Inputs = Field("adjacent", description="Paper 1's `crop`, or 1, 3 or 5 planes resampled in millimetres")
    planes: Planes = Field("own", description="The plane each finding was marked in, a named plane, or both fused")
    slices: Literal[1, 3, 5] = Field(
        1, description="Acquired slices that are encoded separately and pooled by attention, for foramina"
    )
    field_mm: float = Field(36, ge=16, le=54, description="Width of the resampled input")
    input_px: int = Field(64, ge=32, le=256, multiple_of=32, description="Side of the image that the encoder sees")
    mirror: bool = Field(True, description="Mirror right onto left, so that one model serves both sides")
    augment: bool = Field(True, description="Random shift, rotation, scale and gamma of each training input")
    class_weights: bool | tuple[Annotated[float, Field(gt=0)], ...] = Field(
        True, description="Weigh the loss 1, 2, 4, ... by grade, or with a list of one weight for each grade"
    )
    readout: Literal["calibrated", "ordinal", "plain"] = Field(
        "calibrated", description="Grade with the 1/2/4 weights, for the best expected QWK, or by the largest output"
    )
    shared_head: bool = Field(True, description="One head with a bias per level, instead of a head per level")
    warm_up: float = Field(0.15, ge=0, lt=1, description="Share of the steps over which the learning rate rises")
    context: bool = Field(False, description="Let the levels of a study attend to one another")
    drop_path: float = Field(0, ge=0, lt=1, description="Stochastic depth, in the encoders that have ImageNet weights")
    frozen_stem: bool = Field(False, description="Leave the stem and first stage of a pretrained ConvNeXt as they are")
    average_weights: bool = Field(True, description="Validate and keep a running average of the weights")
    test_time_augmentation: bool = Field(True, description="Predict from the mean of five shifted, zoomed views")
    mixed_precision: bool = Field(True, description="bfloat16 or float16, where that is faster")

    @model_validator(mode="after")
    def _crops_have_one_plane(self) -> Self:
        if self.inputs == "crop" and self.planes != "own":
            raise ValueError("inputs 'crop' exist only in a finding's own plane. Use 'slice', 'adjacent' or 'volume'")
        return self

    def specialise(self, condition: Condition) -> Self:
        """The recipe for one condition. `slices` applies to a lateral one that is read from its own sagittal slices."""
        reads_slices = self.inputs in ("slice", "adjacent") and self.planes == "own"
        return self if reads_slices and condition.is_lateral_on_sagittal else self.model_copy(update={"slices": 1})

    def key(self, without: Collection[str] = ()) -> dict[str, Any]:
        """What stored results go by. A newer option counts only where it is used, so earlier results stay valid."""
        is_used = {"frozen_stem": self.frozen_stem, "slices": self.slices > 1}
        return self.model_dump(exclude={*without, *(name for name, used in is_used.items() if not used)})


class SearchParams(Section):
    strategy: Literal["budgeted", "grid"] = Field("budgeted", description="Sample and prune, or train every point")
    spaces: str = Field("paper", description="A YAML file of search spaces, or the name of one in `params/spaces`")
    budget_epochs: Count = Field(300, description="Epochs that a budgeted search may spend per family and condition")


class ComparisonParams(Section):
    family: Family = Field("convnext", description="The family whose selected configuration every arm starts from")
    conditions: tuple[ConditionName, ...] = Field((), description="The conditions compared. Default: all")
    repeats: Count = Field(1, description="Runs of each arm, on the splits and seeds of the first repeats")
    arms: dict[str, dict[str, Any]] = Field({}, description="By name, changes to `training` or to the configuration")


class LocalisationParams(Section):
    finder_steps: int = Field(1500, ge=0, description="Batches of 16 pictures on which the level finder is fine-tuned")
    epochs: Count = Field(60, description="Epochs of the refiner")
    width: Count = Field(24, description="Channels of the refiner's first layer")
    alpha: Share = Field(0.1, description="Error rate of the bundle's prediction sets")


class RobustnessParams(Section):
    patients: Annotated[int, Field(ge=20)] | None = Field(
        None, description="The most test patients who are graded again under each disturbance. Default: all"
    )


class BundleParams(Section):
    ensemble: bool = Field(False, description="Grade with the mean of all runs and folds, and not with the first")


class RunnerParams(Section):
    workers: Count | None = Field(None, description="Worker processes. Default: one per GPU, or per core up to 8")
    threads: Count = Field(1, description="CPU threads of each worker. A lone job takes the idle cores too")
    workers_per_gpu: Count = Field(1, description="The most workers that train on one card")
    keep_weights: Literal["none", "first", "all"] = Field("first", description="Repeats whose weights are saved")
    slurm: dict[str, Any] | None = Field(None, description="Submit the shards as a SLURM array with these options")
    usd_per_gpu_hour: float = Field(3.70 / 8, ge=0, description="Price for cost estimates. Default: paper 1's")


class InputParams(Section):
    logits: bool = Field(False, description="The score columns of prediction files hold logits")
    first_grade: Annotated[int, Field(ge=0, le=1)] | None = Field(None, description="Number of the lowest grade")
    grades: Annotated[int, Field(ge=2, le=MAX_GRADES)] | None = Field(None, description="K, for hard predictions")
    scale: Texts | dict[str, Texts] = Field(
        (), description="The grades from the lowest up, for all conditions or by condition"
    )
    predicted_scale: Texts = Field((), description="The codes of predicted grades, where they differ from the labels'")
    ungraded: Texts = Field((), description="Codes that stand for no grade")
    columns: dict[Role, Texts] = Field({}, description="The column that has each role, where its name does not say")
    only: Texts = Field((), description="The conditions of prediction files to read. Default: all")
    readers: Texts = Field((), description="The columns that each hold one reader's grades")

    @model_validator(mode="after")
    def _has_a_panel(self) -> Self:
        distinct = {slug(name) for name in self.readers} - {""}
        if self.readers and not 2 <= len(distinct) == len(self.readers) <= MAX_READERS:
            raise ValueError(f"readers must be 2 to {MAX_READERS} different columns, separated by commas")
        return self


class EvaluationParams(Section):
    resamples: int = Field(1000, ge=2, le=10_000, description="Bootstrap resamples of patients")
    by: Texts = Field((), description="Extra columns of the predictions to break results down by")
    describe: Texts = Field((), description="Extra columns of the predictions for the table of the cohort")
    margin: Share = Field(0.05, description="How much less than a reader a model may agree, and be non-inferior")


class ConformalParams(Section):
    alphas: tuple[Share, ...] = Field((0.05, 0.1, 0.15, 0.2), min_length=1, max_length=20, description="Error rates")
    splits: int = Field(1000, ge=2, le=10_000, description="Random calibration/test splits")


class Params(Section):
    """Everything that a run depends on, apart from its data."""

    seed: int = Field(0, ge=0, lt=2**31, description="Drives the phantom, every split, search and run")
    conditions: tuple[ConditionName, ...] = Field((), description="The conditions to train. Default: all")
    families: tuple[Family, ...] = Field(
        PAPER_FAMILIES, min_length=1, description="Paper 1's families, timm names, or `FILE:CLASS`"
    )
    repeats: Count = Field(5, description="Retraining runs of each selected configuration")
    rank_by: str | None = Field(
        None,
        description="The metric on which models are ranked. Default: the competition's log loss for Kaggle "
        "submissions, and otherwise QWK",
    )
    cohort: CohortParams = CohortParams()
    phantom: PhantomParams = PhantomParams()
    split: SplitParams = SplitParams()
    training: TrainingParams = TrainingParams()
    search: SearchParams = SearchParams()
    comparison: ComparisonParams = ComparisonParams()
    robustness: RobustnessParams = RobustnessParams()
    localisation: LocalisationParams = LocalisationParams()
    bundle: BundleParams = BundleParams()
    runner: RunnerParams = RunnerParams()
    input: InputParams = InputParams()
    evaluation: EvaluationParams = EvaluationParams()
    conformal: ConformalParams = ConformalParams()

    @model_validator(mode="after")
    def _known_conditions(self) -> Self:
        known = self.cohort.conditions or CONDITIONS
        for key, names in {"conditions": self.conditions, "comparison.conditions": self.comparison.conditions}.items():
            for name in names:
                if name not in known:
                    raise ValueError(f"{key}: unknown condition {name!r}. {suggestion(name, known)}")
        return self

    def keeps_weights(self, first: bool) -> bool:
        """Whether a final job saves its weights. `first` says whether it is of the first run and fold."""
        return self.bundle.ensemble or {"none": False, "first": first, "all": True}[self.runner.keep_weights]


class _Loader(yaml.SafeLoader):
    """Without two traps of PyYAML: it keeps the last of two equal keys, and reads 12:00:00 as a number in base 60."""

    def resolve(self, kind: type[yaml.Node], value: Any, implicit: Any) -> str:
        tag = super().resolve(kind, value, implicit)
        is_number = tag.endswith((":int", ":float"))
        return self.DEFAULT_SCALAR_TAG if is_number and ":" in value else tag

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen: dict[str, yaml.Node] = {}
        for key, _ in node.value:
            if seen.setdefault(str(key.value), key) is not key:
                raise yaml.YAMLError(f"{key.value!r} is given again on line {key.start_mark.line + 1}. Merge the two.")
        return node


def read_yaml(name: str | Path, presets: Path) -> dict[str, Any]:
    """Read a YAML mapping from a file, or from the preset of that name."""
    path = Path(name) if Path(name).is_file() else presets / f"{str(name).removesuffix('.yml')}.yml"
    if not path.is_file():
        known = sorted(preset.stem for preset in presets.glob("*.yml"))
        raise InputError(f"{name}: no such file or preset. {suggestion(str(name), known)}")
    try:
        content = yaml.load(path.read_bytes(), _Loader)
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML. {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: {'is empty; ' * (content is None)}expected lines of the form 'key: value'.")
    return content


def validated[S: Section](section: type[S], values: Mapping[str, Any], source: object) -> S:
    """Build a section, turning pydantic's report into one message."""
    try:
        return section.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        found = "" if first["type"] in ("value_error", "missing") else f", not {first['input']!r}."
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{source}: {where + ': ' if where else ''}{cause}{found}") from None


def _beside(params_file: Path, family: Any) -> Any:
    """A model's file is looked for beside the parameter file that names it."""
    file, colon, name = str(family).rpartition(":")
    return f"{params_file.parent / file}:{name}" if colon and (params_file.parent / file).is_file() else family


def load_params(name: str | Path | None = None, settings: Sequence[str] = ()) -> Params:
    """Read a preset or a file, if one is named, then apply settings such as `training.epochs=3`."""
    values = read_yaml(name, PARAMS) if name else {}
    search = values.get("search")
    if name and isinstance(search, dict) and (beside := Path(name).parent / str(search.get("spaces"))).is_file():
        search["spaces"] = str(beside.resolve())
    if name and isinstance(values.get("families"), list):
        values["families"] = [_beside(Path(name), family) for family in values["families"]]
    source = f"{name} with the options given" if settings else name
    return with_settings(values, settings, source if name else "options")


def with_settings(values: dict[str, Any], settings: Sequence[str], source: object) -> Params:
    """The parameters that nested `values` give, once settings such as `training.epochs=3` are applied to them."""
    for setting in settings:
        key, equals, text = setting.partition("=")
        *sections, leaf = key.strip().split(".")
        try:
            if not equals:
                raise TypeError
            node = values
            for section in sections:
                node[section] = node.get(section) or {}
                node = node[section]
            node[leaf] = yaml.load(text, _Loader)
        except yaml.YAMLError, TypeError, AttributeError:
            raise InputError(f"--set {setting}: expected KEY=VALUE, such as training.epochs=3.") from None
    return validated(Params, values, source)
