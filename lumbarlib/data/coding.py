"""How a model's files code their grades, which a set predictor stores so that later files are read alike."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from lumbarlib.anatomy import slug
from lumbarlib.data.scales import Scale, build_named_scale
from lumbarlib.params import InputParams

_ORIGIN = "as calibrated"


@dataclass(frozen=True)
class GradeCoding:
    """The scales of some predictions, and the options that they were read with.

    Attributes
    ----------
    scales : by condition. There is at least one
    first_grade, predicted_scale, ungraded : as in `InputParams`
    probability_columns : the score columns from the lowest grade up, if they were declared
    """

    scales: Mapping[str, Scale] = field(hash=False)
    first_grade: int | None = None
    predicted_scale: tuple[str, ...] = ()
    ungraded: tuple[str, ...] = ()
    probability_columns: tuple[str, ...] = ()

    @classmethod
    def from_options(cls, scales: Mapping[str, Scale], options: InputParams) -> GradeCoding:
        """The coding of files that were read on `scales` with `options`."""
        stored = {condition: Scale(scale.names, scale.codes, _ORIGIN) for condition, scale in scales.items()}
        columns = options.columns.get("probabilities", ())
        return cls(stored, options.first_grade, options.predicted_scale, options.ungraded, columns)

    @classmethod
    def from_names(cls, grade_names: Sequence[str]) -> GradeCoding:
        """The coding of files in which every condition has these grades, by name or by their index from 0."""
        return cls({"": build_named_scale(grade_names, _ORIGIN)})

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> GradeCoding:
        """The inverse of `to_record`, after JSON. Raises KeyError, TypeError or ValueError for another record."""
        scales = {
            condition: Scale(tuple(scale["names"]), dict(scale["codes"]), _ORIGIN)
            for condition, scale in dict(record["scales"]).items()
        }
        if not scales or any(set(scale.codes.values()) - set(range(len(scale.names))) for scale in scales.values()):
            raise ValueError("it needs a scale, and a grade of that scale for each code")
        lists = {name: tuple(record[name]) for name in ("predicted_scale", "ungraded", "probability_columns")}
        return cls(scales, record["first_grade"], **lists)

    def to_record(self) -> dict[str, Any]:
        """The coding as values that JSON can hold."""
        scales = {condition: {"names": scale.names, "codes": scale.codes} for condition, scale in self.scales.items()}
        return asdict(self) | {"scales": scales}

    def select_scales(self, conditions: Collection[str]) -> dict[str, Scale]:
        """The scale of each of `conditions`, in any spelling. One that has none gets the first."""
        by_slug = {slug(condition): scale for condition, scale in self.scales.items()}
        first = next(iter(self.scales.values()))
        return {name: self.scales.get(name) or by_slug.get(slug(name), first) for name in conditions}

    def fill_options(self, options: InputParams) -> InputParams:
        """`options`, with the stored value of each option that it leaves unset."""
        columns = dict(options.columns)
        if self.probability_columns:
            columns.setdefault("probabilities", self.probability_columns)
        defaults = {
            "first_grade": self.first_grade if options.first_grade is None else options.first_grade,
            "predicted_scale": options.predicted_scale or self.predicted_scale,
            "ungraded": (*self.ungraded, *options.ungraded),
            "columns": columns,
        }
        return options.model_copy(update=defaults)
