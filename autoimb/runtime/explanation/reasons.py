"""A row's largest contributions as text, with the user's column names and values."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array
from ..decision.rules import to_log_odds
from ..features.matrix import FeatureMatrix
from ..formatting import format_number
from ..parsing import cells, ngrams
from ..parsing.columns import TextColumn
from ..parsing.names import find_columns
from ..predictors.ensemble import Ensemble
from ..schema import FeatureBlock, Schema

_MAX_TESTED_TOKENS = 80  # Only a text's first distinct tokens are ablated.
_MAX_SHOWN_TOKENS = 3
_MIN_TOKEN_SHARE = 0.25  # A token is shown if it has this share of the largest effect.
# A factor of 2 on the odds. Removing any token changes a text's length and norm, and so its score.
_MIN_TOKEN_LOG_ODDS = np.log(2)
_CONTEXT_COUNT = 9  # A token's effect is retested in this many random halves of its text's tokens.
_MAX_CELL_CHARACTERS = 60
_BLOCK_TEXTS = 500  # Texts per ablation batch, which bounds the memory.


class Contributions(NamedTuple):
    names: list[str]
    values: Array  # Shape: (rows, names).
    base: Array  # For each row, the mean output over the background rows.
    output_indices: Array  # For each row, the column of the scores that is explained.
    directions: Array  # For each row, 1 to list what raises its score, or -1 what lowers it.
    points: Array | None = None  # A scorecard's points, to which `values` are proportional.


def build_reasons(
    ensemble: Ensemble,
    schema: Schema,
    frame: pd.DataFrame,
    rows: FeatureMatrix,
    contributions: Contributions,
    count: int,
) -> dict[str, list[str]]:
    """Each row's `count` largest contributions in its direction, by output column name."""
    names, values, _, outputs, directions, points = contributions
    top_players = np.argsort(-values * directions[:, None], axis=1, kind="stable")[:, :count]
    table, blocks = np.full((len(rows), count), "", object), schema.blocks
    shown = (blocks.get(names[player]) for player in np.unique(top_players))
    frame = schema.add_parts(frame, (block.name for block in shown if block and block.column))

    def describe_values(name: str, indices: Array, effects: Array) -> list[str]:
        if not (block := blocks.get(name)):  # A wide table's "other columns".
            return [name] * len(indices)
        if schema.related and schema.features[block.start].kind == "related":
            texts = schema.related.format_values(name, rows.matrix[indices, block.start])
            return [f"{name} = {text}" for text in texts]
        if not block.column:  # A history feature.
            assert schema.history and schema.event_columns
            numbers = rows.matrix[np.ix_(indices, schema.event_columns.numbers)]
            texts = schema.history.format_values(name, rows.matrix[indices, block.start], numbers)
            return [f"{name} = {text}" for text in texts]
        column = frame.iloc[indices, find_columns([name], frame.columns)[name]]
        codes, distinct = cells.deduplicate_cells(column)
        descriptions = [_describe_cell(name, cell) for cell in distinct]
        by_row = [descriptions[code] for code in codes]
        for start in range(0, len(codes) if block.column.role == "text" else 0, _BLOCK_TEXTS):
            batch = slice(start, start + _BLOCK_TEXTS)
            texts = [cells.make_level_key(distinct[code]) for code in codes[batch]]
            arguments = rows[indices[batch]], outputs[indices[batch]], effects[batch]
            for index, tokens in _find_top_tokens(ensemble, block, texts, *arguments).items():
                by_row[start + index] = f"{name} says " + ", ".join(f'"{t}"' for t in tokens)
        return by_row

    for player in np.unique(top_players):
        indices, ranks = np.nonzero(top_players == player)
        effects = values[indices, player]
        amounts = list(map(_format_signed, effects))
        if points is not None:
            amounts = [f"{amount:+d} points" for amount in points[indices, player]]
        pairs = zip(describe_values(names[player], indices, effects), amounts, strict=True)
        table[indices, ranks] = [f"{text} ({amount})" for text, amount in pairs]
    return {f"reason_{rank}": list(column) for rank, column in enumerate(table.T, 1)}


def _format_signed(value: float) -> str:
    if 0.01 <= abs(value) < 10:
        return f"{value:+.2f}"
    return "+-"[int(value < 0)] + format_number(round(abs(value), 9), 3 if abs(value) > 1 else 1)


def _describe_cell(name: str, cell: object) -> str:
    raw = f"{cell:.10g}" if isinstance(cell, float) and cell % 1 else cells.make_raw_key(cell)
    if not (text := " ".join(raw.split())):
        return f"{name} is empty"
    return f"{name} = {text[:_MAX_CELL_CHARACTERS]}{'...' * (len(text) > _MAX_CELL_CHARACTERS)}"


def _find_top_tokens(
    ensemble: Ensemble,
    block: FeatureBlock,
    texts: list[str],
    rows: FeatureMatrix,
    output_indices: Array,
    contributions: Array,
) -> dict[int, list[str]]:
    """By text index, the tokens whose removal reverses most of that text's contribution."""
    assert isinstance(block.column, TextColumn)
    vocabulary, is_classifier = block.column.vocabulary, ensemble.calibration.is_classifier

    def measure_effects(ablations: list[tuple[int, list[str], list[str]]]) -> Array:
        """For each (row index, context, tokens), the effect of removing each token in turn."""
        # Removing the empty token gives the unchanged context, as the reference.
        variants = [
            " ".join(token for token in context if token != removed)
            for _, context, tested in ablations
            for removed in ["", *tested]
        ]
        sizes = np.array([len(tested) + 1 for _, _, tested in ablations])
        sources, starts = np.repeat([a[0] for a in ablations], sizes), np.cumsum(sizes) - sizes
        ngram_counts = {block.text_key_index: ngrams.NgramCounts.from_texts(variants, vocabulary)}
        ablated = FeatureMatrix(rows.matrix[sources], rows.ngram_counts | ngram_counts)
        ablated.matrix[:, block.text_key_index] = list(map(ngrams.hash_text, variants))
        scores = ensemble(ablated)[np.arange(len(sources)), output_indices[sources], None]
        # In log-odds, since one token hardly changes a probability that is near 1.
        scores = (to_log_odds(scores) if is_classifier else scores)[:, 0]
        changes = np.repeat(scores[starts], sizes) - scores
        return np.delete(changes * np.sign(contributions[sources]), starts)

    contexts = list(map(vocabulary.tokenize_text, texts))
    distinct_tokens = (dict.fromkeys(t for t in context if t[0].isalnum()) for context in contexts)
    tokens = [list(distinct)[:_MAX_TESTED_TOKENS] for distinct in distinct_tokens]
    effects = measure_effects([(i, context, tokens[i]) for i, context in enumerate(contexts)])
    min_effects = _MIN_TOKEN_SHARE * np.abs(contributions)
    if is_classifier:
        min_effects[:] = _MIN_TOKEN_LOG_ODDS
    candidates = [
        (index, tokens[index][k])
        for index, by_token in enumerate(np.split(effects, np.cumsum(list(map(len, tokens)))[:-1]))
        for k in np.argsort(-by_token, kind="stable")[:_MAX_SHOWN_TOKENS]
        if by_token[k] > max(min_effects[index], _MIN_TOKEN_SHARE * by_token.max())
    ]
    top_tokens: dict[int, list[str]] = {}
    if candidates:
        # Any change can flip a tree's split, but a relevant token has an effect in other contexts.
        trials = product(candidates, range(_CONTEXT_COUNT))
        ablations = [(i, _sample_context(contexts[i], t, seed), [t]) for (i, t), seed in trials]
        medians = np.median(measure_effects(ablations).reshape(-1, _CONTEXT_COUNT), axis=1)
        for (index, token), effect in zip(candidates, medians, strict=True):
            if effect > min_effects[index]:
                top_tokens.setdefault(index, []).append(token)
    return top_tokens


def _sample_context(tokens: list[str], kept: str, seed: int) -> list[str]:
    """`kept` and about half of the other tokens, chosen deterministically by hash."""
    return [token for token in tokens if token == kept or ngrams.hash_text(f"{seed} {token}") % 2]
