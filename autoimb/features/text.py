"""Text features: the n-grams that recur in a training fold, weighted by TF-IDF."""

from typing import Any

import numpy as np

from autoimb.runtime.arrays import Array
from autoimb.runtime.features.matrix import FeatureMatrix
from autoimb.runtime.features.text import TextEncoder

_MIN_DF = 2  # An n-gram of one training row cannot generalize.


def fit_text_encoder(key: str, rows: FeatureMatrix, columns: Array) -> tuple[TextEncoder, Any]:
    """The encoder, and the training rows' sparse matrix."""
    counts = {int(column): rows.get_ngram_counts(column) for column in columns}
    encoder = TextEncoder(key, {column: [*map(_compute_idf, counts[column])] for column in counts})
    return encoder, encoder.transform_counts(counts)


def _compute_idf(counts: Any) -> Array:
    """Smoothed, as in scikit-learn's TfidfTransformer."""
    frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
    idf = 1 + np.log((1 + counts.shape[0]) / (1 + frequencies))
    return (idf * (frequencies >= _MIN_DF)).astype(np.float16)
