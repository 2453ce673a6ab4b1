"""From what a parameter file declares of a cohort to its conditions and their scales."""

from collections.abc import Collection

from lumbarlib.anatomy import CONDITIONS, LEVEL_OFFSETS_MM, NO_LEVEL_OFFSETS, SITES_MM, Condition
from lumbarlib.data.scales import Scale, declared_scale, declared_scales
from lumbarlib.errors import InputError
from lumbarlib.params import CohortParams, ConditionParams, Params

_SIGN_OF_SIDE = {"left": 1, "right": -1, None: 0}


def _condition(name: str, declared: ConditionParams) -> Condition:
    """One of RSNA's names needs to declare only what differs."""
    usual = CONDITIONS.get(name)
    sequence = declared.sequence or (usual and usual.sequence)
    site = declared.site or (usual.site if usual else "")
    side = usual.side if usual and not declared.side else _SIGN_OF_SIDE[declared.side]
    where = f"cohort.conditions.{name}"
    if not sequence:
        raise InputError(f"{where}: needs a `sequence`, which is Sagittal T1, Sagittal T2 or Axial T2.")
    beside_disc_mm = declared.offset_mm or SITES_MM.get(site)
    if beside_disc_mm is None:
        raise InputError(f"{where}: needs a `site`, which is one of {', '.join(SITES_MM)}, or an `offset_mm`.")
    if beside_disc_mm[0] and not side:
        raise InputError(f"{where}: lies off the midline, so it needs a `side`, which is left or right.")
    level_offsets_mm = NO_LEVEL_OFFSETS if declared.offset_mm else LEVEL_OFFSETS_MM.get(site, NO_LEVEL_OFFSETS)
    code = usual.code if usual else name
    return Condition(name, code, site, side, sequence, beside_disc_mm, level_offsets_mm=level_offsets_mm)


def declared_conditions(cohort: CohortParams) -> dict[str, Condition]:
    """By name. A cohort that declares none has RSNA's five. Their scales are known once the grades have been read."""
    return {name: _condition(name, declared) for name, declared in cohort.conditions.items()} or CONDITIONS


def scales_declared(params: Params, conditions: Collection[str]) -> dict[str, Scale]:
    """Each condition's own `scale`, or else `input.scale`. Only RSNA's conditions may be left to be inferred."""
    scales = declared_scales(params.input, conditions)
    for name, declared in params.cohort.conditions.items():
        if declared.scale:
            try:
                scales[name] = declared_scale(declared.scale)
            except InputError as error:
                raise InputError(f"cohort.conditions.{name}.scale: {error}") from None
        elif name not in scales and name not in CONDITIONS:
            example = "such as [1, 2, 3, 4, 5] or [0=No, 1=Yes]"
            raise InputError(
                f"cohort.conditions.{name}: needs a `scale` with its grades from the lowest up, {example}."
            )
    return scales
