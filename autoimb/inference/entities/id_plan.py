"""Decides which recurring ids are features, and which one groups the folds."""

from dataclasses import dataclass, field

from autoimb.diagnostics import Diagnostic, Parameter
from autoimb.inference.entities import grouping
from autoimb.inference.entities.grouping import Entity, find_coarsest_entity
from autoimb.inference.target.parsing import Target
from autoimb.options import Options
from autoimb.runtime.arrays import Array

_CONSTANT_TARGET = Diagnostic("memorized_id", "an id whose rows share one target value")
_UNSEEN_ID = Diagnostic("unseen_id", "an id that is new in every fold")


@dataclass
class IdPlan:
    group_column: str | None = None  # Each of its values lies within one fold.
    entity: Entity | None = None
    drop_reasons: dict[str, Diagnostic] = field(default_factory=dict)
    crossed_ids: list[str] = field(default_factory=list)  # Features whose values span folds.
    diagnostics: list[Diagnostic] = field(default_factory=list)


def plan_ids(
    ids: dict[str, Array],
    excluded: set[str],
    groups: Array | None,
    target: Target,
    options: Options,
) -> IdPlan:
    """The user has `excluded` some of the `ids` from the features, and may have given `groups`."""
    droppable = {name: codes for name, codes in ids.items() if name not in options.keep}
    constant = {n: c for n, c in droppable.items() if grouping.has_constant_target(c, target)}
    unusable = {name: _CONSTANT_TARGET for name in droppable if name in {*excluded, *constant}}
    plan = IdPlan()
    if options.time and groups is None:  # Later rows of a known entity occur in production too.
        plan.drop_reasons = unusable
        # Other columns can identify an entity too, and with it the target of its later rows.
        if constant and options.splitter is None:
            name = plan.group_column = find_coarsest_entity(constant)
            message = (
                t"All rows of one {name!r} share their target, as if it was recorded afterward, so "
                t"each period is scored only on entities that its model was not trained on."
            )
            hint = t"If the target was known at the time, use {Parameter('keep', [name])}."
            plan.diagnostics.append(Diagnostic("constant_entity_target", message, hint, name))
        if used := {name: codes for name, codes in ids.items() if name not in unusable}:
            name = find_coarsest_entity(used)
            plan.entity = Entity(name, ids[name], "all")
        return plan

    outer = find_coarsest_entity(droppable or ids)
    outer_codes = ids[outer] if groups is None else groups
    nested = [name for name in droppable if grouping.is_nested_in(ids[name], outer_codes)]
    plan.crossed_ids = [name for name in droppable if name not in {*nested, *excluded}]
    if groups is not None:
        plan.drop_reasons = dict.fromkeys(nested, _UNSEEN_ID)
    elif outer in unusable or (droppable and not grouping.can_score_new_and_known(target)):
        plan.group_column = outer
        plan.drop_reasons = {name: unusable.get(name, _UNSEEN_ID) for name in nested}
    elif grouping.can_score_new_and_known(target):
        # A user's splitter itself determines which entities are new.
        scope = "all" if options.splitter is not None else "new" if droppable else "known"
        plan.entity = Entity(outer, ids[outer], scope)
        if inner := {name: ids[name] for name in nested if name in unusable}:
            plan.group_column = find_coarsest_entity(inner)
            plan.drop_reasons = dict.fromkeys(inner, _CONSTANT_TARGET)

    if plan.entity and plan.entity.primary_scope == "new":
        message = t"Several rows share one {outer!r}. It is used; the main score is for new ones."
        hint = t"If you will mostly score known ones, use {Parameter('keep', [outer])}."
        plan.diagnostics.append(Diagnostic("entity_feature", message, hint, outer))
    elif group := plan.group_column:
        message = (
            t"Several rows share one {group!r}. It groups the folds; the score is for new ones."
        )
        hint = t"If it is an ordinary category, use {Parameter('types', {group: 'category'})}."
        plan.diagnostics.append(Diagnostic("grouped_folds", message, hint, group))
    return plan
