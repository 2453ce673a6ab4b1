"""Prediction sets with finite-sample guarantees, for any number of grades. Needs no torch."""

from lumbarlib.conformal.analysis import Analysis, analyse
from lumbarlib.conformal.applying import apply_sets, patients_needed
from lumbarlib.conformal.methods import DEFAULT_METHOD, METHODS
from lumbarlib.conformal.predictor import SetPredictor, calibrate

__all__ = [
    "DEFAULT_METHOD",
    "METHODS",
    "Analysis",
    "SetPredictor",
    "analyse",
    "apply_sets",
    "calibrate",
    "patients_needed",
]
