"""Lists the history features and their names, each of which starts with a column's name."""

from dataclasses import dataclass

from autoimb.runtime.arrays import Array
from autoimb.runtime.temporal.history import HistoryFeature
from autoimb.runtime.temporal.timeline import Timeline


@dataclass(frozen=True)
class HistoryFeatureBuilder:
    timeline: Timeline
    label_windows: Array
    numeric_columns: list[str]
    rare_name: str  # The name of a rare row, such as `y = fraud`.
    outcome_names: dict[int, str]  # By index in `OutcomeEncoder`, the name of its average.

    def build_global_features(self, windows: Array, with_events: bool) -> list[HistoryFeature]:
        """Features of the whole log, which track drift. The last is the age of the labels.

        `with_events` is for a log of one entity. Otherwise the count and the means would make a
        row's features depend on which other entities' rows are scored with it.
        """
        time, lengths = self.timeline.column.name, self._format_windows(windows)
        prefix, middle = f"{time}: the whole log's", len(windows) // 2
        event_features = [HistoryFeature(f"{prefix} {lengths[0]} count", "count", 0, 0)] + [
            HistoryFeature(f"{prefix} {lengths[middle]} mean of {number}", "mean", column, middle)
            for column, number in enumerate(self.numeric_columns)
        ]
        label_age = HistoryFeature(f"{time}: the age of the latest label", "label_age")
        return [*event_features * with_events, *self._build_rate_features(prefix), label_age]

    def build_entity_features(
        self, entity: str, windows: Array, numbers: list[int], labels: bool
    ) -> list[HistoryFeature]:
        """`numbers` indexes `numeric_columns`. `labels` adds the features of earlier labels."""
        prefix, lengths = f"{entity}'s", self._format_windows(windows)
        features = [
            *(HistoryFeature(f"{prefix} {w} count", "count", 0, k) for k, w in enumerate(lengths)),
            HistoryFeature(f"{prefix} time since its last event", "since_last"),
            HistoryFeature(f"{prefix} time since its first recent event", "since_first"),
        ]
        for column in numbers:
            features += self._build_numeric_features(prefix, lengths, column)
        return features + (self._build_label_features(prefix) if labels else [])

    def build_scanning_features(
        self, entity: str, windows: Array, numbers: list[int]
    ) -> list[HistoryFeature]:
        """Each number's last value, extremes and slope, which cumulative sums cannot give."""
        lengths, middle, features = self._format_windows(windows), len(windows) // 2, []
        for column in numbers:
            prefix, number = f"{entity}'s {lengths[middle]}", self.numeric_columns[column]
            features += [
                HistoryFeature(f"{entity}'s last {number}", "last", column),
                HistoryFeature(f"{prefix} minimum of {number}", "minimum", column, middle),
                HistoryFeature(f"{prefix} maximum of {number}", "maximum", column, middle),
                HistoryFeature(f"{prefix} trend of {number}", "slope", column, middle),
            ]
        return features

    def build_pair_features(self, first: str, second: str, windows: Array) -> list[HistoryFeature]:
        """A count of 0 means that the pair of entities is new."""
        longest = self._format_windows(windows)[-1]
        return [HistoryFeature(f"{first}'s {longest} count with this {second}", "count")]

    def _build_numeric_features(
        self, prefix: str, lengths: list[str], column: int
    ) -> list[HistoryFeature]:
        number, shortest, longest = self.numeric_columns[column], lengths[0], lengths[-1]
        comparison, trend = f"{number} against this {prefix}", f"against its {longest} mean"
        features = [
            HistoryFeature(f"{prefix} {shortest} sum of {number}", "sum", column, 0),
            HistoryFeature(f"{prefix} {longest} mean of {number}", "mean", column),
            HistoryFeature(f"{prefix} {longest} spread of {number}", "spread", column),
            HistoryFeature(f"{comparison} {longest} mean", "deviation", column),
            HistoryFeature(f"{comparison} {longest} mean and spread", "scaled_deviation", column),
        ] + [
            HistoryFeature(f"{prefix} {length} mean of {number} {trend}", "trend", column, window)
            for window, length in enumerate(lengths[:-1])
        ]
        if len(lengths) > 1:
            features.append(HistoryFeature(f"{comparison} {shortest} mean", "deviation", column, 0))
        return features

    def _build_label_features(self, prefix: str) -> list[HistoryFeature]:
        longest, rare = self._format_windows(self.label_windows)[-1], self.rare_name
        statistics = {f"{longest} count of labels": "label_count"}
        if 0 in self.outcome_names:
            statistics |= {
                f"time since its last {rare}": "since_last_rare",
                f"time since its first recent {rare}": "since_first_rare",
                f"time from its last {rare} to its last label": "since_rare_at_last_label",
            }
        features = [HistoryFeature(f"{prefix} {name}", value) for name, value in statistics.items()]
        return self._build_rate_features(prefix) + features

    def _build_rate_features(self, prefix: str) -> list[HistoryFeature]:
        return [
            HistoryFeature(f"{prefix} {length} {average}", "rate", column, window)
            for column, average in self.outcome_names.items()
            for window, length in enumerate(self._format_windows(self.label_windows))
        ]

    def _format_windows(self, windows: Array) -> list[str]:
        """Each length as an adjective, such as `30-day`."""
        durations = map(self.timeline.format_duration, windows)
        return [duration.removesuffix("s").replace(" ", "-") for duration in durations]
