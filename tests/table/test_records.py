"""Rows as dicts, which may lack keys."""

import numpy as np
import pandas as pd
import pytest

from dtrees import InputError
from tests.support import forest_for, ignoring_advice, labelled_table

pytestmark = ignoring_advice
TABLE = labelled_table("value").assign(day=pd.date_range("2024-01-01", periods=600))
FIRST, SECOND = TABLE.drop(columns="y").dropna().iloc[:2].to_dict("records")


@pytest.fixture(scope="module")
def forest():
    return forest_for("value", date_parts=True).fit(TABLE, "y")


def without(record, key):
    return {name: value for name, value in record.items() if name != key}


@pytest.mark.parametrize("key", FIRST)
def test_an_absent_key_is_a_gap_alone_as_in_a_batch(forest, key):
    expected = forest.predict([FIRST | {key: None}, SECOND])
    np.testing.assert_array_equal(forest.predict([without(FIRST, key), SECOND]), expected)
    np.testing.assert_array_equal(forest.predict(without(FIRST, key)), expected[:1])


@pytest.mark.parametrize("others", [[], [SECOND]])
@pytest.mark.parametrize("spelling", ["Size", "size ", "szie"])
def test_a_misspelt_key_is_refused_alone_as_in_a_batch(forest, others, spelling):
    with pytest.raises(InputError, match=f"lacks the key 'size', but has '{spelling}'"):
        forest.predict([*others, without(FIRST, "size") | {spelling: 1.0}])


def test_a_record_of_other_keys_is_refused(forest):
    with pytest.raises(InputError, match=r"has the keys 'data', but the model needs 'size'"):
        forest.predict([SECOND, {"data": "1,2"}])
