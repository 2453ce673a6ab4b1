"""Reading a learning curve: the epoch to keep, and when to stop. Needs no torch."""

from lumbarlib.params import TrainingParams

Curve = list[dict[str, float]]


def merits(curve: Curve, metric: str) -> list[float]:
    """A metric by epoch, signed so that higher is better."""
    return [-epoch[metric] if metric == "log_loss" else epoch[metric] for epoch in curve]


def kept_epoch(curve: Curve, recipe: TrainingParams) -> int:
    """The first epoch, from 0, with the best validation value. Without `patience` it is the last one."""
    values = merits(curve, recipe.select_on)
    return values.index(max(values)) if recipe.patience else len(curve) - 1


def kept_merit(curve: Curve, recipe: TrainingParams) -> float:
    return merits(curve, recipe.select_on)[kept_epoch(curve, recipe)]


def out_of_patience(curve: Curve, recipe: TrainingParams) -> bool:
    return recipe.patience is not None and len(curve) - 1 - kept_epoch(curve, recipe) >= recipe.patience
