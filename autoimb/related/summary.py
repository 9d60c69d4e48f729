"""Describes each related table for `inspect`, summary.json and the report."""

from autoimb.related.joining import JoinResult
from autoimb.related.sources import UNUSED
from autoimb.results import RelatedTableSummary
from autoimb.runtime.related.joins import Join
from autoimb.runtime.related.schema import RelatedSchema


def summarize_tables(joined: JoinResult, schema: RelatedSchema) -> dict[str, RelatedTableSummary]:
    aggregations = {aggregation.table: aggregation for aggregation in schema.aggregations}

    def summarize_table(join: Join) -> RelatedTableSummary:
        aggregation, timeline = aggregations.get(join.name), schema.timeline
        windows = aggregation.windows[:-1].tolist() if aggregation else []
        roles, required = joined.roles[join.name], join.required_columns
        return {
            "key": ",".join(join.keys),
            "time": join.time,
            "kind": "lookup" if join.is_lookup else "child",
            "parent": join.parent,
            "parent_key": ",".join(join.parent_keys),
            "match_share": join.match_share,
            "rows": len(joined.data.tables.indexes[join.name].codes),
            "columns": {name: role if name in required else UNUSED for name, role in roles.items()},
            "windows": list(map(timeline.format_duration, windows)) if timeline else [],
            "features": len(aggregation.features) if aggregation else 0,
        }

    return {join.name: summarize_table(join) for join in schema.joins}
