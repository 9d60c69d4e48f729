"""A category's levels: which spelling variants are merged, and which are stored as hashes."""

import numpy as np
import pandas as pd

from autoimb.diagnostics import Diagnostic
from autoimb.inference.entities import id_formats
from autoimb.inference.variants import Covariates, ValueVariants, find_first_indices
from autoimb.limits import MAX_ONE_HOT_LEVELS
from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing import cells, ngrams
from autoimb.runtime.parsing.columns import CategoricalColumn
from autoimb.runtime.parsing.keys import KEY_FUNCTIONS

_MAX_UNHASHED_LEVELS = 20_000  # Rarer levels are stored as hashes, which are smaller.
# If this share of a column's distinct values are codes that normalization would merge, their case
# and digits carry information. Fewer may be typos.
_MIN_CODE_SHARE = 0.005


def fit_category(
    values: pd.Series, covariates: Covariates | None, is_id: bool, is_declared: bool
) -> tuple[CategoricalColumn, list[Diagnostic]]:
    """Without `covariates` to test them on, all spelling variants stay distinct."""
    name, variants = str(values.name), ValueVariants(values)
    matching = id_formats.choose_id_matching(variants.values) if is_id else "level"
    keys, canonical = _merge_variants(variants, matching, covariates)
    needs_exact_keys = matching == "level" and _has_distinct_variants(variants, keys, canonical)
    has_many_levels = len(keys if needs_exact_keys else set(keys)) > MAX_ONE_HOT_LEVELS
    # Any high-cardinality column may hold user names or account numbers.
    may_be_names = has_many_levels or id_formats.has_full_names(name, variants.values)
    is_private = (
        is_id
        or (may_be_names and not is_declared)
        # A few words under a name such as `contact` may as well be channels, so the user decides.
        or id_formats.is_personal_data(name, variants.values, has_many_levels or not is_declared)
        or id_formats.has_contact_details(variants.values)
    )
    if is_private and needs_exact_keys:
        matching = "exact"
        keys, canonical = _merge_variants(variants, matching, covariates)
    most_frequent = find_first_indices(keys)
    counts = np.bincount(most_frequent, variants.counts, len(keys))
    order = [i for i in np.argsort(-counts, kind="stable") if counts[i]]
    if is_private:
        unhashed = [i for i in order if not keys[i]]
    else:  # A level that occurs once may be a person's name.
        unhashed = [i for i in order[:_MAX_UNHASHED_LEVELS] if counts[i] > 1]
    hashed = sorted(set(order) - set(unhashed))
    if not (is_id or (has_many_levels and counts.max() > 1)):
        # Among a few levels, those that occur once are typos, and share the unknown code.
        hashed = [i for i in hashed if counts[i] > 1]
    levels = {key: code for code, key in enumerate(sorted(keys[i] for i in unhashed))}
    known_keys = {keys[i] for i in unhashed + hashed}
    unmerged = [i for i in np.flatnonzero(canonical != most_frequent) if keys[i] in known_keys]
    raw_keys = sorted({cells.make_raw_key(variants.values[i]) for i in unmerged})
    exact_codes = {key: code for code, key in enumerate(raw_keys, len(levels) + 1)}
    hashes = np.sort(np.array([ngrams.hash_text(keys[i]) for i in hashed], np.int64))
    diagnostics = variants.describe_merges(canonical, "the target") if matching == "level" else []
    return CategoricalColumn(name, levels, exact_codes, hashes, matching=matching), diagnostics


def _merge_variants(
    variants: ValueVariants, matching: str, covariates: Covariates | None
) -> tuple[list[str], Array]:
    """Each variant's key, and the index of the variant that it is merged into."""
    keys = list(map(KEY_FUNCTIONS[matching], variants.values))
    canonical = variants.merge_variants(keys, covariates) if covariates else np.arange(len(keys))
    if matching != "level":  # Only the spellings of a missing value may then stay distinct.
        canonical = np.where([bool(key) for key in keys], find_first_indices(keys), canonical)
    return keys, canonical


def _has_distinct_variants(variants: ValueVariants, keys: list[str], canonical: Array) -> bool:
    """Whether variants with one key differ in the target, or are case-sensitive codes."""
    most_frequent = find_first_indices(keys)
    rarer = [i for i in np.flatnonzero(most_frequent != np.arange(len(keys))) if keys[i]]
    code_count = sum(id_formats.is_code_like(variants.values[i]) for i in rarer)
    has_unmerged = bool((canonical != most_frequent)[rarer].any())
    return has_unmerged or code_count > _MIN_CODE_SHARE * len(keys)
