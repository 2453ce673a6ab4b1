"""The one table that joins training to analysis, and its readers."""

from lumbarlib.predictions.own import as_predictions
from lumbarlib.predictions.readers import read_predictions
from lumbarlib.predictions.table import Predictions

__all__ = ["Predictions", "as_predictions", "read_predictions"]
