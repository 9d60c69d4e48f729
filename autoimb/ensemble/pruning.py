"""Removes the related features that no member selected, so that they are never computed."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace

import numpy as np

from autoimb.dataset.dataset import Dataset
from autoimb.runtime.features.numeric import NumberEncoder
from autoimb.runtime.predictors.ensemble import Ensemble


def drop_unused_features(data: Dataset, ensemble: Ensemble) -> tuple[Dataset, Ensemble]:
    if not (related := data.schema.related):
        return data, ensemble
    ensemble = deepcopy(ensemble)
    encoders = {id(encoder): encoder for encoder in _iter_number_encoders(ensemble)}.values()
    is_kept = ~np.isin(np.arange(data.matrix.shape[1]), data.blocks.related)
    for encoder in encoders:
        is_kept[encoder.columns] = True
    # The related features are last in the matrix, so no other index changes.
    for encoder in encoders:
        encoder.columns = np.cumsum(is_kept)[encoder.columns] - 1
    names = set(np.array(data.schema.feature_names, object)[is_kept])
    related = related.select_features(names).drop_unused_columns(data.schema.required_columns)
    features = data.features.replace_matrix(data.matrix[:, is_kept])
    return replace(data, schema=replace(data.schema, related=related), features=features), ensemble


def _iter_number_encoders(ensemble: Ensemble) -> Iterator[NumberEncoder]:
    yield from (fold.encoder.numbers for fold in ensemble.folds)
    if ensemble.error_scale:
        yield from _iter_number_encoders(ensemble.error_scale)
