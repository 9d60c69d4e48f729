"""Reading new rows into a fitted model's feature matrix."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

import pandas as pd

from autoimb.diagnostics import Diagnostic, format_names
from autoimb.errors import wrap_value_errors
from autoimb.inference.columns.types import describe_unparsed
from autoimb.io.table import ReadOptions, Table
from autoimb.monitoring.column_drift import ColumnDrift, DriftMonitor
from autoimb.options import DEFAULT_THRESHOLDS, DriftThresholds
from autoimb.results import ColumnShift
from autoimb.runtime.card import ModelCard
from autoimb.runtime.features.matrix import FeatureMatrix
from autoimb.runtime.input_checks import check_offsets
from autoimb.runtime.input_warning import InputWarning
from autoimb.runtime.related.schema import RelatedData
from autoimb.runtime.schema import ParseResult, Schema
from autoimb.runtime.temporal import history_checks
from autoimb.runtime.temporal.events import EventTable

_MAX_DRIFT_DIAGNOSTICS = 5  # Further drifted columns share one diagnostic.
# A column counts as unused if its importance is below this share of the total, and below this
# fraction of an equal share. A column of pure noise has about that importance.
_UNUSED_IMPORTANCE, _UNUSED_RELATIVE_IMPORTANCE = 0.03, 0.2


def build_read_options(schema: Schema, text_columns: list[str]) -> ReadOptions:
    """The options to read the columns of `schema`, and also `text_columns` unparsed."""
    numeric = {column.name for column in schema.columns if column.role == "number"}
    if events := schema.event_columns:
        names = (*text_columns, *events.entities, events.id)
        text_columns = [name for name in names if name and name not in numeric]
    if related := schema.related:
        text_columns = [*text_columns, *(key for key in related.key_columns if key not in numeric)]
    columns = (*schema.columns, *schema.cost_columns)
    sources = [expansion.source for expansion in schema.expansions]  # Their commas separate items.
    return ReadOptions(
        expected_columns=schema.required_inputs,
        text_columns=[c.name for c in schema.columns if c.role != "number"] + text_columns,
        custom_decimal_columns=[c.name for c in columns if getattr(c, "decimal", None)] + sources,
        training_decimal=schema.decimal,
    )


class MatrixReader:
    """Transforms batches of rows and accumulates their diagnostics; with `card`, also drift."""

    def __init__(
        self, schema: Schema, card: ModelCard | None = None, related: RelatedData | None = None
    ) -> None:
        self.related = related
        self.schema, self.importance = schema, card["importance"] if card else {}
        self.drift_monitor = card and DriftMonitor(schema, card["profiles"], card["design_effect"])
        # By column: the number of unparsable cells, and the first one.
        self.parse_failures: dict[str, tuple[int, pd.Series]] = {}
        self.input_warnings: dict[InputWarning, None] = {}  # An ordered set.
        # The first of each code and column.
        self.related_warnings: dict[tuple[str, str | None], InputWarning] = {}
        self.entity_mismatches: dict[str | None, InputWarning] = {}  # By column.

    def extend_history(self, tables: Iterable[Table]) -> None:
        """Adds the events in `tables` to the history, if any, so that later rows can see them."""
        if history := self.schema.history:
            batches = (self._parse_table(table).events for table in tables)
            events = EventTable.concatenate_tables([b for b in batches if b is not None])
            self.input_warnings |= dict.fromkeys(
                history_checks.check_scored_events(history, events)
            )
            self.check_entities(events)
            self.schema = self.schema.replace_history(history.merge_events(events))

    def check_entities(self, events: EventTable) -> None:
        assert self.schema.event_columns and self.schema.history
        names = self.schema.event_columns.entities
        warnings = history_checks.check_entities(self.schema.history, names, events)
        self.entity_mismatches = {warning.column: warning for warning in warnings}

    def join_lookups(self, table: Table) -> Table:
        with wrap_value_errors("invalid_input"):
            return replace(table, frame=self.schema.join_lookups(table.frame, self.related))

    def read_matrix(self, table: Table) -> FeatureMatrix:
        frame = self.join_lookups(table).frame
        with wrap_value_errors("invalid_input"):
            parsed = self.schema.transform_table(frame, table.decimal, self.related)
        self._record_diagnostics(parsed)
        if self.drift_monitor:
            self.drift_monitor.add_batch(parsed.rows, parsed.cells)
        return parsed.rows

    def read_events(self, table: Table) -> EventTable:
        events = self._record_diagnostics(self._parse_table(table)).events
        assert events is not None
        return events

    def compute_column_drift(
        self, thresholds: DriftThresholds = DEFAULT_THRESHOLDS
    ) -> dict[str, ColumnDrift]:
        """Each column's drift, in descending order of importance."""
        columns = self.drift_monitor.compute_drift(thresholds) if self.drift_monitor else {}
        return dict(sorted(columns.items(), key=lambda item: -self.importance.get(item[0], 0)))

    def summarize_drift(
        self, thresholds: DriftThresholds = DEFAULT_THRESHOLDS, ignored: Container[str] = ()
    ) -> tuple[dict[str, ColumnShift], list[str]]:
        """Each column's shift, and the columns that raise an alarm."""
        columns, drifted = {}, []
        for name, shift in self.compute_column_drift(thresholds).items():
            mismatch = self.entity_mismatches.get(name)
            exemption = self.find_drift_exemption(name) if shift.has_drifted else None
            if is_ignored := name in ignored:
                exemption = "it is ignored" if shift.has_drifted or mismatch else None
            columns[name] = ColumnShift(
                psi=shift.psi,
                p_value=shift.p_value,
                importance=self.importance.get(name),
                change=mismatch.message
                if mismatch and not shift.has_drifted
                else shift.description,
                exemption=exemption,
            )
            if not is_ignored and (mismatch or (shift.has_drifted and not exemption)):
                drifted.append(name)
        return columns, drifted

    def find_drift_exemption(self, name: str) -> str | None:
        """The reason why drift in the column `name` raises no alarm, if there is one."""
        profile = self.drift_monitor and self.drift_monitor.profiles.get(name)
        if profile and profile.get("follows_time"):
            return "it follows from the time"
        # Permutation importance misses what a column contributes through costs or history.
        schema, indirect = self.schema, [column.name for column in self.schema.cost_columns]
        if events := schema.event_columns:
            indirect += events.required_columns
            indirect += [schema.source_names[k] for k in schema.source_indices[events.numbers]]
        indirect += schema.related.required_columns if schema.related else []
        if name in indirect or name not in self.importance:
            return None
        limit = min(_UNUSED_IMPORTANCE, _UNUSED_RELATIVE_IMPORTANCE / len(self.importance))
        return "the model hardly uses it" if self.importance[name] < limit else None

    def iter_parse_diagnostics(self) -> Iterator[Diagnostic]:
        for name, (count, first_cell) in self.parse_failures.items():
            yield describe_unparsed(name, count, first_cell, self.schema.costs)
        for warning in (
            *self.input_warnings,
            *self.related_warnings.values(),
            *self.entity_mismatches.values(),
        ):
            yield Diagnostic(*warning)

    def iter_diagnostics(self) -> Iterator[Diagnostic]:
        yield from self.iter_parse_diagnostics()
        drifts = self.compute_column_drift()
        names = [n for n in drifts if drifts[n].has_drifted and n not in self.entity_mismatches]
        names = [name for name in names if not self.find_drift_exemption(name)]
        for name in names[:_MAX_DRIFT_DIAGNOSTICS]:
            message = t"Column {name!r} has drifted: {drifts[name].description}."
            yield Diagnostic("column_drift", message, column=name)
        if others := names[_MAX_DRIFT_DIAGNOSTICS:]:
            message = t"More columns have drifted: {format_names(others)}."
            yield Diagnostic("column_drift", message, "autoimb monitor shows them all.")

    def _record_diagnostics(self, parsed: ParseResult) -> ParseResult:
        self.input_warnings |= dict.fromkeys(check_offsets(self.schema, parsed))
        for name, cells in parsed.unparsed.items():
            count, first_cell = self.parse_failures.get(name, (0, cells[:1]))
            self.parse_failures[name] = count + len(cells), first_cell
        if self.schema.related and parsed.query:
            for warning in parsed.query.iter_warnings(self.schema.related):
                self.related_warnings.setdefault((warning.code, warning.column), warning)
        return parsed

    def _parse_table(self, table: Table) -> ParseResult:
        """Without the aggregates of the history and of related tables."""
        frame = self.join_lookups(table).frame
        with wrap_value_errors("invalid_input"):
            return self.schema.parse_table(frame, table.decimal)
