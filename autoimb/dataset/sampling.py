"""Chooses the rows of a table that is too large to be fitted whole.

The first pass keeps the rare values of the target and a random sample of the other rows. If that
sample shows a numeric target or entities, further passes draw a better one.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from autoimb import limits
from autoimb.dataset.sampling_designs import EntityDesign, RowDesign, hash_ids
from autoimb.diagnostics import Diagnostic, Parameter
from autoimb.errors import InputError
from autoimb.inference.column_selection import make_feature_covariates, select_columns
from autoimb.inference.columns.types import infer_unit
from autoimb.inference.entities.grouping import MIN_ENTITIES, encode_entities
from autoimb.inference.target.parsing import parse_target
from autoimb.io.sampling import read_sample
from autoimb.io.table import Table, TableReader
from autoimb.options import EXPANDED_TYPES, Options
from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing.names import find_columns
from autoimb.temporal.column_roles import AUTO_ENTITY
from autoimb.utils.sampling import undersample_majority_strata

_INFERENCE_ROWS = 100_000  # Caps the rows in which ids are searched for.
_MIN_ENTITY_ROWS = 1.2  # As `column_roles` requires on average. With fewer, an id is a row id.
_MIN_FEATURE_ROWS = 2  # An id with this many sampled rows on average is worth having as a feature.
_MIN_SAMPLED_ENTITIES = 500  # Fewer would represent the table worse than single rows do.
# Whole entities may displace rare rows until those are this share of the sample. With the default
# size that leaves 50,000, more than a search uses.
_MIN_RARE_SHARE = 0.025
_MAX_PANEL_TIMES = 3  # A panel has at most this many distinct times per row of an entity.


@dataclass(frozen=True)
class TrainingSample:
    table: Table  # With the target.
    options: Options  # The user's, and those that the sample requires.
    entity: str | None = None  # The column whose entities are whole.
    dropped_id: str | None = None  # The id that `options` excludes, although the user did not.
    diagnostics: tuple[Diagnostic, ...] = ()


def sample_training_table(
    reader: TableReader,
    target_name: str,
    options: Options,
    max_rows: float | None,
    is_uniform: bool,
) -> TrainingSample:
    """A history needs every event of its entities, so by default only memory limits its table.

    With `is_uniform`, rare rows are not favored.
    """
    max_rows = max_rows or (math.inf if options.entity else limits.DEFAULT_MAX_ROWS)
    design = RowDesign(reader, target_name, _resolve_name(options.weight, reader.names))
    table = read_sample(reader, max_rows, None if is_uniform else design.stratify_batch)
    if table.sampling_weights is None:
        return TrainingSample(table, options)
    pilot = _Pilot(table, target_name, options)
    if pilot.target.relevance and not is_uniform:
        design = replace(design, target=pilot.target, unit=pilot.unit)
        del table, pilot
        table = read_sample(reader, max_rows, design.stratify_batch)
        pilot = _Pilot(table, target_name, options)
    entity = pilot.find_entity()
    if entity and pilot.needs_whole_entities(entity):
        by_entity = pilot.make_entity_design(design, entity, is_uniform)
        del table, pilot
        return _restrict_options(
            read_sample(reader, max_rows, by_entity.stratify_batch), options, entity
        )
    if options.entity:
        message = (
            t"{reader.source} has too many rows for a history, unless it has entities to sample."
        )
        hint = t"Name them with {Parameter('entity')}, or fit on a shorter period."
        raise InputError("history_too_large", message, hint)
    if entity and not (pilot.recurs_in_sample(entity) or options.time or options.group):
        # Inference would take it for a row id, and split an entity's rare rows among the folds.
        return TrainingSample(table, replace(options, group=entity), dropped_id=entity)
    return TrainingSample(table, options)


def _restrict_options(table: Table, options: Options, entity: str) -> TrainingSample:
    """Only the sampled entity has a true history, and the model would know few of its ids."""
    diagnostics = []
    if not all(find_columns([name], [entity]) for name in options.entity):
        message = t"Only {entity!r} has a history, since the sample lacks events of other entities."
        hint = t"Fit on a shorter period, or with more memory, to use all."
        diagnostics.append(Diagnostic("sampled_history", message, hint, entity))
    options = replace(options, entity=(entity,) if options.entity else ())
    if find_columns([entity], [*options.keep, *options.drop, options.group or ""]):
        return TrainingSample(table, options, entity, None, tuple(diagnostics))
    if not options.entity:
        message = t"{entity!r} is not a feature, since the sample has only some of its values."
        hint = t"{Parameter('keep', [entity])} samples single rows instead, and uses it."
        diagnostics.append(Diagnostic("sampled_id", message, hint, entity))
    options = replace(options, drop=(*options.drop, entity))
    return TrainingSample(table, options, entity, entity, tuple(diagnostics))


def _resolve_names(names: Iterable[str], columns: list[str]) -> dict[str, str]:
    return {name: columns[index] for name, index in find_columns(names, columns).items()}


def _resolve_name(name: str | None, columns: list[str]) -> str | None:
    return _resolve_names([name], columns).get(name) if name else None


class _Pilot:
    """What a sample of single rows shows of the target and of the entities."""

    def __init__(self, table: Table, target_name: str, options: Options) -> None:
        self.options = options
        self.table = replace(table, frame=table.frame.drop(columns=target_name))
        self.weights = (
            np.ones(len(table.frame)) if table.sampling_weights is None else table.sampling_weights
        )
        self.unit = infer_unit(labels := table.frame[target_name], table.decimal)
        columns = list(table.frame.columns)
        # The other options may name columns that a related table or an expansion adds later.
        self.column_options = Options(
            task=options.task,
            positive=options.positive,
            rare=options.rare,
            relevance=options.relevance,
            time=_resolve_name(options.time, columns),
            drop=tuple(_resolve_names(options.drop, columns).values()),
            keep=tuple(_resolve_names(options.keep, columns).values()),
            types={
                c: t
                for n, c in _resolve_names(options.types, columns).items()
                if (t := options.types[n]) not in EXPANDED_TYPES
            },
        )
        covariates = make_feature_covariates(self.table, self.column_options)
        self.target, self.rows, _ = parse_target(
            labels, self.table, self.column_options, covariates
        )
        self.rare_rows = self.rows[self.target.strata != self.target.majority_stratum]

    def find_entity(self) -> str | None:
        """The column that the user named, or else the id whose entities have the most rows."""
        declared = [*self.options.entity, *filter(None, [self.options.group])]
        if resolved := _resolve_names(declared, list(self.table.frame.columns)):
            return next(iter(resolved.values()))
        if declared and [name.lower() for name in declared] != [AUTO_ENTITY]:
            return None
        rng = np.random.default_rng(0)
        rows = undersample_majority_strata(self.target.strata, _INFERENCE_ROWS, rng)[0]
        table = replace(self.table, frame=self.table.frame.iloc[self.rows[rows]])
        target = self.target.select_rows(rows)
        selection = select_columns(table, target, self.column_options, None, None)
        ids = [name for name, decision in selection.decisions.items() if decision.type == "id"]
        sizes = {name: self._estimate_entity_size(name) for name in ids}
        name = selection.entity.name if selection.entity else selection.group_column
        name = name if name in sizes else max(sizes, key=sizes.__getitem__, default=None)
        return name if name and sizes[name] >= _MIN_ENTITY_ROWS else None

    def recurs_in_sample(self, name: str) -> bool:
        values = self.table.frame[name]
        return bool(values.count() >= _MIN_FEATURE_ROWS * values.nunique())

    def needs_whole_entities(self, name: str) -> bool:
        """False if they do not fit, or if the id is worth more as a feature of single rows."""
        size = self._estimate_entity_size(name)
        capacity = len(self.weights)
        options = self.column_options
        if self.options.entity:
            return capacity >= MIN_ENTITIES * size
        # A panel's label delay is inferred from each entity's consecutive rows.
        is_panel = (
            options.time and self.table.frame[options.time].nunique() <= _MAX_PANEL_TIMES * size
        )
        is_excluded = (
            self.options.group
            or name in options.drop
            or (is_panel and self.options.label_delay is None)
        )
        if name in options.keep or (self.recurs_in_sample(name) and not is_excluded):
            return False
        # Entities with a rare row get at least half of the capacity.
        rare_entity_rows = size * self.table.frame[name].iloc[self.rare_rows].nunique()
        kept_count = len(self.rare_rows) * min(1, capacity / 2 / max(rare_entity_rows, 1))
        keeps_rare_rows = kept_count >= min(len(self.rare_rows), _MIN_RARE_SHARE * capacity)
        return keeps_rare_rows and capacity >= _MIN_SAMPLED_ENTITIES * size

    def make_entity_design(self, rows: RowDesign, name: str, is_uniform: bool) -> EntityDesign:
        hashes = hash_ids(self.table.frame[name])
        rare_hashes = np.unique(hashes[self.rare_rows[:0] if is_uniform else self.rare_rows])
        oversized_hashes = np.unique(
            hashes[self._find_oversized_rows(encode_entities(self.table.frame[name]))]
        )
        return EntityDesign(rows, name, rare_hashes, oversized_hashes)

    def _find_oversized_rows(self, codes: Array) -> Array:
        """Those of an entity that would fill much of the sample, unless most entities would."""
        is_oversized = (np.bincount(codes, self.weights) > len(codes) / MIN_ENTITIES)[codes]
        return is_oversized & (np.average(is_oversized, weights=self.weights) < 0.5)

    def _estimate_entity_size(self, name: str) -> float:
        """The mean rows of a row's entity in the full table, from the sampled pairs of rows."""
        codes = encode_entities(self.table.frame[name])
        weights = self.weights * ~self._find_oversized_rows(codes)
        totals = np.bincount(codes, weights)
        return float(1 + (totals @ totals - weights @ weights) / weights.sum())
