"""Which final jobs a run trains. The run and its dry run both take them from here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lumbarlib.anatomy import CANAL, Condition
from lumbarlib.errors import InputError
from lumbarlib.models.spec import Config, family_title
from lumbarlib.params import Params, TrainingParams, validated
from lumbarlib.training.task import targets

REFERENCE_ARM = "Reference"
Target = tuple[str, tuple[str, ...]]  # a family, and the conditions that one of its models serves


@dataclass(frozen=True)
class Training:
    """A model that is trained `runs` times, from the configuration that its family's search selects.

    Attributes
    ----------
    group : `main`, `comparison` or `four_grade`, the predictions file that it goes to
    changes : to the selected configuration
    """

    group: str
    model: str
    family: str
    conditions: tuple[str, ...]
    recipe: TrainingParams
    changes: dict[str, Any]
    runs: int


def chosen(declared: Mapping[str, Condition], wanted: Sequence[str]) -> list[str]:
    """The conditions that a parameter names, in the cohort's order. Naming none means all."""
    return [name for name in declared if name in wanted or not wanted]


def arm_changes(params: Params) -> dict[str, tuple[TrainingParams, dict[str, Any]]]:
    """Each arm's recipe and its changes to the configuration, after the unchanged reference arm."""
    if not params.comparison.arms:
        return {}
    if params.comparison.family not in params.families:
        raise InputError(f"comparison.family is {params.comparison.family}, which is not in families. Add it there.")
    arms: dict[str, tuple[TrainingParams, dict[str, Any]]] = {REFERENCE_ARM: (params.training, {})}
    for name, changes in params.comparison.arms.items():
        to_config = {key: value for key, value in changes.items() if key in Config.model_fields}
        to_recipe = {key: value for key, value in changes.items() if key not in Config.model_fields}
        recipe = validated(TrainingParams, params.training.model_dump() | to_recipe, f"comparison.arms.{name}")
        arms[name] = (recipe, to_config)
    return arms


def trainings(
    params: Params, declared: Mapping[str, Condition], searched: Sequence[Target], four_grades: bool
) -> list[Training]:
    """What follows the searches of these targets. `four_grades` says whether the canal has four-grade labels too."""
    found = [
        Training("main", family_title(family), family, conditions, params.training, changes={}, runs=params.repeats)
        for family, conditions in searched
    ]
    served = {(family, condition) for family, conditions in searched for condition in conditions}

    comparison = params.comparison
    compared = [
        declared[name] for name in chosen(declared, comparison.conditions) if (comparison.family, name) in served
    ]
    for arm, (recipe, changes) in arm_changes(params).items():
        for conditions in targets(compared, recipe.mirror):
            found.append(
                Training("comparison", arm, comparison.family, conditions, recipe, changes, comparison.repeats)
            )

    of_canal = [family for family in (comparison.family, *params.families) if (family, CANAL) in served]
    if four_grades and of_canal:
        family, recipe = of_canal[0], params.training
        if not isinstance(recipe.class_weights, bool):  # those weights are for the cohort's main scale
            recipe = recipe.model_copy(update={"class_weights": True})
        found.append(
            Training("four_grade", family_title(family), family, (CANAL,), recipe, changes={}, runs=params.repeats)
        )
    return found
