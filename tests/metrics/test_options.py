"""The Python functions apply the limits of the command's parameters."""

from functools import partial

import pytest

from lumbarlib.errors import InputError
from lumbarlib.metrics import compare_subgroups, compare_with_readers, describe_cohort, evaluate
from lumbarlib.predictions import read_predictions


@pytest.mark.parametrize("options", [{"seed": -1}, {"seed": 0.5}, {"resamples": 1}, {"resamples": 10_001}])
@pytest.mark.parametrize(
    "function", [evaluate, describe_cohort, compare_with_readers, partial(compare_subgroups, by=["level"])]
)
def test_an_option_outside_its_limits_is_refused(make_table, function, options):
    with pytest.raises(InputError, match=next(iter(options))):
        function(read_predictions(make_table(2)), **options)


@pytest.mark.parametrize("function", [evaluate, compare_subgroups])
@pytest.mark.parametrize("column", ["study_id", "code:each"])
def test_too_many_groups_are_refused(make_table, function, column):
    table = make_table(501, conditions=["a"], levels=["L4/L5"], code=lambda rows: rows.study_id)
    with pytest.raises(InputError, match="501 different values, and the limit is 500"):
        function(read_predictions(table), by=[column])
