import numpy as np
import pandas as pd

from autoimb.runtime.parsing.labels import encode_target


def test_class_labels_are_encoded_after_normalization():
    y, is_invalid = encode_target(pd.Series(["yes", " NO", None, "maybe"]), ["no", "yes"])
    np.testing.assert_array_equal(y, [1, 0, np.nan, np.nan])
    assert is_invalid.tolist() == [False, False, False, True]


def test_sentinels_and_infinities_are_missing_but_not_invalid():
    column = pd.Series(["1,5", "-999", "inf", "lots"])
    y, is_invalid = encode_target(column, sentinels=[-999], decimal=",")
    np.testing.assert_array_equal(y, [1.5, np.nan, np.nan, np.nan])
    assert is_invalid.tolist() == [False, False, False, True]
