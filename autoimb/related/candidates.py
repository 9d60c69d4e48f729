"""Lists the features that a child table could give, with their names and priorities."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from autoimb.inference import name_hints
from autoimb.inference.entities import id_formats
from autoimb.runtime.arrays import Array
from autoimb.runtime.related.aggregation import Aggregation, Aggregator, LevelCodes
from autoimb.runtime.related.features import Level, Quantity, RelatedFeature
from autoimb.runtime.temporal.timeline import Timeline
from autoimb.temporal.scales import fit_scale_parameters

_SAMPLE_ROWS = 50_000  # Caps the rows from which levels, words and scales are chosen.
_MAX_LEVELS, _MAX_WORDS, _LEADING_LEVELS = 40, 150, 4  # For each column, by frequency.
_MIN_LEVEL_SHARE, _MIN_ID_SHARE, _MAX_WORD_SHARE = 0.002, 0.01, 0.6
_MIN_LEVEL_KEYS = 10  # The model stores a level's name, so it must not identify a key.
# A number with more distinct values is not also tried as levels: in general, and if named as an id.
_MAX_CODE_VALUES, _MAX_ID_VALUES = 12, 2000
_MAX_FILTERED_NUMBERS, _RANKED_ROWS = 300, 5000  # These bound the time on a wide table.
_MAX_DISTINCT_SHARE = 0.9  # Above this, the number of distinct values repeats the count.
# A category that explains this share of a number's variance says what was measured.
_MIN_EXPLAINED_VARIANCE = 0.5

# By statistic, a feature's name. {where} is empty or a condition; {previous} is a longer window.
_MOMENTS = "sum", "mean", "spread", "minimum", "maximum"
_TEMPLATES = {
    "count": "count{window}",
    "count_share": "count{window}, as a share of {previous}",
    "since_last": "time since the last row",
    "since_first": "time since the first row",
    "mean_gap": "mean time between rows",
    "gap_ratio": "time since the last row over the mean time between rows",
    "distinct": "distinct values of {column}{window}",
    "level_count": "count{where}{window}",
    "share": "share{where}{window}",
    "last_share": "share{where} of the latest rows",
    "since_level": "time since the last row{where}",
    "value_count": "count of values of {column}{where}{window}",
    "sum_share": "sum of {column}{where}{window}, as a share of {previous}",
    "last": "last {column}{where}",
    "last_deviation": "last {column}{where} against its mean{window}",
    "slope": "trend of {column}{where}{window}",
    "trend": "mean of {column}{where}{window}, against all time",
} | {name: f"{name} of {{column}}{{where}}{{window}}" for name in _MOMENTS}
# For each kind of source, the statistics and their windows, in groups of descending priority.
# The windows are: the `shortest`, the `main` and the `longest` bounded one, and `all` time.
_ROW_STATISTICS = [
    "count each, since_last all, since_first all, mean_gap all, gap_ratio all, count_share bounded"
]
_NUMBER_STATISTICS = [
    "last all, mean main, mean all, sum main",
    "mean each, minimum main, maximum main, minimum all, maximum all, spread longest, spread all,"
    "slope main, trend shortest, last_deviation all, sum each, value_count all",
    "minimum each, maximum each, slope bounded, trend main, sum_share shortest, sum_share main,"
    "spread main, value_count main",
]
_FILTERED_STATISTICS = ["sum main, sum longest, mean all, last all, maximum longest, trend main"]
_LEVEL_STATISTICS = [
    "level_count main, share all",
    "level_count each, since_level all, share main, last_share all",
]
_WORD_STATISTICS = ["level_count main, share all"]
_DISTINCT_STATISTICS = ["distinct main, distinct all"]
_UNTIMED_STATISTICS = {"count", "distinct", "level_count", "share", "value_count", *_MOMENTS}


class Candidate(NamedTuple):
    priority: int  # 0 is the highest.
    feature: RelatedFeature


@dataclass(frozen=True)
class CandidateBuilder:
    aggregation: Aggregation
    aggregator: Aggregator
    roles: dict[str, str]  # By column of the child and of its lookups.
    timeline: Timeline | None  # None if the child has no times.
    horizon: float

    def iter_candidates(self) -> Iterator[Candidate]:
        """A feature may recur with a lower priority."""
        yield from self._expand_statistics(_ROW_STATISTICS, None, 0)
        numbers = [name for name, role in self.roles.items() if role == "number"]
        for name in numbers:
            yield from self._expand_statistics(_NUMBER_STATISTICS, self._fit_quantity(name), 1)
        filters = []
        for name, role in self.roles.items():
            if role == "text":
                for word in self._select_words(name):
                    yield from self._expand_statistics(_WORD_STATISTICS, word, 3)
            elif role in ("category", "id") or self._is_code_candidate(name):
                codes = LevelCodes(self._sample[name])
                measured = [n for n in numbers if n != name and self._is_explained_by(n, codes)]
                levels = self._select_levels(name, codes, bool(measured))
                yield from self._iter_level_candidates(name, codes, levels)
                if role == "number":  # Only its name can tell a code from a correlated quantity.
                    measured = measured * name.lower().endswith("id")
                filters += [(True, codes, level, measured) for level in levels]
                if role != "number":
                    others = [number for number in numbers if number not in measured]
                    filters += [(False, codes, level, others) for level in levels[:_LEADING_LEVELS]]
        quantities = (
            (
                is_long_format,
                self._fit_quantity(name, level, codes.compute_mask(level)[codes.codes]),
            )
            for is_long_format, codes, level, names in sorted(filters, key=lambda f: not f[0])
            for name in names
        )
        for is_long_format, quantity in islice(quantities, _MAX_FILTERED_NUMBERS):
            statistics, priority = (
                (_NUMBER_STATISTICS, 2) if is_long_format else (_FILTERED_STATISTICS, 4)
            )
            yield from self._expand_statistics(statistics, quantity, priority)

    def _is_code_candidate(self, name: str) -> bool:
        """Whether a number is also tried as levels, as `event_type` or `itemid` may need."""
        limit = _MAX_ID_VALUES if name.lower().endswith("id") else _MAX_CODE_VALUES
        return self.roles[name] == "number" and 2 < self._sample[name].nunique() <= limit

    def _iter_level_candidates(
        self, name: str, codes: LevelCodes, levels: list[Level]
    ) -> Iterator[Candidate]:
        if self.roles[name] == "number":
            for level in levels[:_MAX_CODE_VALUES]:
                yield from self._expand_statistics(_WORD_STATISTICS, level, 4)
            return
        if len(codes.keys) < _MAX_DISTINCT_SHARE * len(codes.codes) or name in self._repeated_ids:
            yield from self._expand_statistics(_DISTINCT_STATISTICS, name, 1)
        for rank, level in enumerate(levels):
            priority = 1 if rank < _LEADING_LEVELS else 3
            yield from self._expand_statistics(_LEVEL_STATISTICS, level, priority)

    @cached_property
    def _ranks(self) -> pd.DataFrame:
        numbers = [name for name, role in self.roles.items() if role == "number"]
        return self._sample[numbers][:: len(self._sample) // _RANKED_ROWS + 1].rank()

    def _is_explained_by(self, number: str, codes: LevelCodes) -> bool:
        """Whether most of the variance of the number's ranks lies between the levels."""
        ranks = self._ranks[number].to_numpy()
        levels = codes.codes[:: len(self._sample) // _RANKED_ROWS + 1][~np.isnan(ranks)]
        if len(ranks := ranks[~np.isnan(ranks)]) < 2:
            return False
        means = np.bincount(levels, ranks) / np.bincount(levels).clip(1)
        return bool(means[levels].var() > _MIN_EXPLAINED_VARIANCE * ranks.var())

    @cached_property
    def _sample_rows(self) -> Array:
        rows = np.flatnonzero(self.aggregator.child.codes >= 0)
        size = min(len(rows), _SAMPLE_ROWS)
        return np.sort(np.random.default_rng(0).choice(rows, size, replace=False))

    @cached_property
    def _sample(self) -> pd.DataFrame:
        columns = self.aggregator.child.columns
        return pd.DataFrame({name: columns[name].iloc[self._sample_rows] for name in self.roles})

    @cached_property
    def _repeated_ids(self) -> list[str]:
        """The ids that repeat in consecutive rows, as an order's does, which a sample can miss."""
        heads = {name: self.aggregator.child.columns[name][:_SAMPLE_ROWS] for name in self.roles}
        return [k for k, v in heads.items() if v.nunique() < _MAX_DISTINCT_SHARE * v.count()]

    def _fit_quantity(
        self, column: str, level: Level | None = None, mask: Array | slice = slice(None)
    ) -> Quantity:
        return Quantity(column, level, fit_scale_parameters(self._sample[column].to_numpy()[mask]))

    def _count_keys(self, rows: Array, codes: Array, code_count: int) -> Array:
        """For each code, the distinct keys of the sampled `rows` that have it."""
        keys = self.aggregator.child.codes[self._sample_rows[rows]].astype(np.int64)
        return np.bincount(np.unique(keys * code_count + codes) % code_count, minlength=code_count)

    def _select_levels(
        self, column: str, codes: LevelCodes, names_measurement: bool
    ) -> list[Level]:
        """The frequent levels, unless they may be the names or ids of people."""
        name, is_id = column.rpartition(".")[2], self.roles[column] == "id"
        values = self._sample[column].dropna().unique().tolist()
        if self.roles[column] != "number" and (
            id_formats.is_personal_data(name, values)
            or id_formats.has_full_names(name, values)
            or id_formats.has_contact_details(values)
            or name_hints.is_person_name(name)
            or (is_id and name_hints.mentions_person(name))
            or (is_id and not (names_measurement or name_hints.is_catalog_name(name)))
        ):
            return []
        row_count, code_count = len(codes.codes), len(codes.keys)
        shares = np.bincount(codes.codes, minlength=code_count) / row_count
        is_frequent = shares >= (_MIN_ID_SHARE if is_id else _MIN_LEVEL_SHARE)
        key_counts = self._count_keys(np.arange(row_count), codes.codes, code_count)
        is_frequent &= (key_counts >= _MIN_LEVEL_KEYS) & (shares < 1)
        order = [code for code in np.argsort(-shares, kind="stable") if is_frequent[code]]
        return [Level(column, codes.keys[code]) for code in order[:_MAX_LEVELS]]

    def _select_words(self, column: str) -> list[Level]:
        codes = LevelCodes(self._sample[column])
        words = codes.tokens.unique_tokens
        occurrences = pd.DataFrame(
            {"text": codes.tokens.text_indices, "word": codes.tokens.token_indices}
        )
        rows = pd.DataFrame({"text": codes.codes, "row": np.arange(len(codes.codes))})
        pairs = rows.merge(occurrences.drop_duplicates())
        shares = np.bincount(pairs["word"], minlength=len(words)) / len(rows)
        key_counts = self._count_keys(pairs["row"].to_numpy(), pairs["word"].to_numpy(), len(words))
        is_frequent = (key_counts >= _MIN_LEVEL_KEYS) & (shares <= _MAX_WORD_SHARE)
        frequent = (words[i] for i in np.argsort(-shares, kind="stable") if is_frequent[i])
        selected = [word for word in frequent if word.isalpha() and word not in ENGLISH_STOP_WORDS]
        return [Level(column, word, is_word=True) for word in selected[:_MAX_WORDS]]

    @cached_property
    def _window_indices(self) -> dict[str, list[int]]:
        bounded = list(range(len(lengths := self.aggregation.windows[:-1])))
        main = len(bounded) // 2 - (len(bounded) > 3)
        if self.horizon in lengths:
            main = int(np.searchsorted(lengths, self.horizon))
        indices = {"bounded": bounded, "each": [*bounded, len(bounded)], "all": [len(bounded)]}
        return indices | {
            "shortest": bounded[:1],
            "main": bounded[main:][:1],
            "longest": bounded[-1:],
        }

    def _expand_statistics(
        self, groups: list[str], source: Quantity | Level | str | None, first_priority: int
    ) -> Iterator[Candidate]:
        for priority, group in enumerate(groups, first_priority):
            for statistic, windows in map(str.split, group.split(",")):
                if self.timeline:
                    indices = self._window_indices[windows]
                else:
                    indices = [0] * (statistic in _UNTIMED_STATISTICS)
                for window in indices:
                    feature = RelatedFeature("", statistic, window, source)
                    yield Candidate(priority, feature._replace(name=self._format_name(feature)))

    def _format_name(self, feature: RelatedFeature) -> str:
        where, window, previous = "", "", "all time"
        if level := feature.level:
            condition = f'"{level.key}" in {level.column}' if level.is_word else None
            condition = condition or f"{level.column} {f'= {level.key}' if level.key else 'empty'}"
            where = f" with {condition}"
        if self.timeline:
            lengths = list(map(self.timeline.format_duration, self.aggregation.windows[:-1]))
            names = [f"last {length.removeprefix('1 ')}" for length in lengths] + ["all time"]
            window = f", {names[feature.window]}"
            previous = (
                f"the {names[feature.window + 1]}" if names[feature.window + 2 :] else previous
            )
        column = "".join(feature.columns[:1])
        template = _TEMPLATES[feature.statistic]
        text = template.format(column=column, where=where, window=window, previous=previous)
        return f"{self.aggregation.table}: {text}"
