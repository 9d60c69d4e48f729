"""The name and the source columns of each column of a model's input."""

from typing import NamedTuple

import numpy as np

from autoimb.runtime.features.encoder import FeatureEncoder
from autoimb.runtime.parsing.columns import CategoricalColumn
from autoimb.runtime.schema import Schema

_PAIR_SYMBOLS = " * ", " / ", " - "  # In the order of `PAIR_OPERATIONS`.


class NamedFeature(NamedTuple):
    name: str
    sources: tuple[str, ...]  # Keys of `Schema.blocks`: several for a pair or a linear score.


def describe_model_input(schema: Schema, encoder: FeatureEncoder, kind: str) -> list[NamedFeature]:
    """As `get_feature_names_out`, for the columns of `encoder.build_model_input(kind, ...)`."""
    inputs = [NamedFeature(feature.name, (feature.source,)) for feature in schema.features]
    numeric, categorical = encoder.numbers, encoder.categories
    numbers = [inputs[index] for index in numeric.columns]
    for operation, a, b in numeric.pairs:
        numbers.append(_combine_features([numbers[a], numbers[b]], _PAIR_SYMBOLS[operation]))
    missing = _add_suffixes([numbers[index] for index in numeric.indicator_indices], ["missing"])
    categories = [inputs[index] for index in categorical.columns]
    if kind == "codes":
        return numbers + categories
    levels, idf = _describe_levels(schema, encoder), encoder.text.idf if encoder.text else {}
    if kind == "sparse":
        indices = (divmod(key, len(levels)) for key in categorical.pairs.keys.tolist())
        pairs = [_combine_features([levels[a], levels[b]]) for a, b in indices]
        pairs.append(_combine_features(categories, name="rare pair of levels"))
        features = numbers + missing + levels + pairs * encoder.level_pairs
        for index, weights in idf.items():  # N-grams are stored as hashes, so they are numbered.
            count = sum(map(len, weights))
            features += _add_suffixes([inputs[index]], [f"n-gram {k}" for k in range(count)])
        return features
    scores = []
    for score in encoder.scores:
        parents = [inputs[index] for index in idf] if score.uses_text else categories
        group = _combine_features(parents, name="n-grams" if score.uses_text else "levels")
        suffixes = [f"linear score {k}" for k in range(len(score.model.bias))]
        scores += _add_suffixes([group], suffixes)
    if kind == "native":
        return numbers + scores + categories
    target_encoded = [categories[index] for index in categorical.high_cardinality]
    if kind == "trees":
        features = numbers + _add_suffixes(categories, ["target encoding"])
    else:
        one_hot = dict(zip(categorical.one_hot_columns.tolist(), levels, strict=True))
        features = numbers + missing + [one_hot[index] for index in sorted(one_hot) if index >= 0]
        features += _add_suffixes(target_encoded, ["target encoding"])
    by_class = [f"class encoding {k}" for k in range(categorical.statistics.shape[1] - 1)]
    features += _add_suffixes(target_encoded, ["log count", *by_class])
    for index, *edges in {"splines": numeric.knots, "bins": numeric.bins}.get(kind, []):
        values = np.multiply(edges, numeric.scale[int(index)]) + numeric.center[int(index)]
        bounds = " to ".join(f"{value:.10g}" for value in values)  # A knot, or a bin's two edges.
        features += _add_suffixes([numbers[int(index)]], [f"segment from {bounds}"])
    pairs = [_combine_features([categories[k] for k in pair]) for pair in categorical.pairs.columns]
    pairs = _add_suffixes(pairs, ["log count", "target encoding"])
    return features + scores + pairs * encoder.level_pairs


def _describe_levels(schema: Schema, encoder: FeatureEncoder) -> list[NamedFeature]:
    """One for each entry of the category encoder's tables. A hashed level gets its code."""
    levels = []
    for index, feature in enumerate(schema.features[k] for k in encoder.categories.columns):
        column = schema.blocks[feature.source].column
        if isinstance(column, CategoricalColumn):
            known = {code: repr(key) for key, code in (column.exact_codes | column.levels).items()}
            known[column.unknown_code] = "unknown"
            names = [known.get(code, f"level {code}") for code in range(column.code_count)]
        else:
            names = ["unknown", *(f"{value:.0f}" for value in encoder.categories.codes[index])]
        levels += [NamedFeature(f"{feature.name} = {name}", (feature.source,)) for name in names]
    return levels


def _combine_features(
    parents: list[NamedFeature], symbol: str = " & ", name: str = ""
) -> NamedFeature:
    sources = dict.fromkeys(source for parent in parents for source in parent.sources)
    return NamedFeature(name or symbol.join(parent.name for parent in parents), tuple(sources))


def _add_suffixes(parents: list[NamedFeature], suffixes: list[str]) -> list[NamedFeature]:
    return [NamedFeature(f"{name}: {s}", sources) for name, sources in parents for s in suffixes]
