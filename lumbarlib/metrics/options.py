"""Validation of the keyword arguments of the public functions, by the rules of the command's parameters."""

from typing import Any

from lumbarlib.params import EvaluationParams, Params, validated


def validate_options(seed: int, **options: Any) -> EvaluationParams:
    """Raise `InputError` unless `seed` and `options`, which are fields of `EvaluationParams`, are within limits."""
    validated(Params, {"seed": seed}, "options")
    return validated(EvaluationParams, options, "options")
