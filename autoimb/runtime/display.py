"""The HTML representation of a model, for notebooks."""

from collections.abc import Iterable
from html import escape

from .card import ModelCard
from .formatting import format_number
from .schema import Schema

_MAX_SHOWN_COLUMNS = 8


def render_html(card: ModelCard, schema: Schema) -> str:
    scores = [
        [name, *(format_number(score[part], 3) for part in ("value", "low", "high"))]
        for name, score in card["metrics"].items()
    ]
    importances = [[name, f"{share:.0%}"] for name, share in card["importance"].items()]
    description = f"A {card['task']} model of {card['target']!r}, chosen by {card['metric']}."
    return (
        f"<div><p>{escape(description)}</p>"
        '<div style="display: flex; flex-wrap: wrap; gap: 2em; align-items: flex-start">'
        + _render_table(["Metric", "Expected", "95% from", "to"], scores)
        + _render_table(["Column", "Importance"], importances[:_MAX_SHOWN_COLUMNS])
        + f"</div><details><summary>Required columns: {len(schema.required_inputs):,}</summary>"
        + f"{escape(', '.join(schema.required_inputs))}</details></div>"
    )


def _render_table(header: list[str], rows: Iterable[list[str]]) -> str:
    def render_row(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(render_row(row, "td") for row in rows)
    return f"<table>{render_row(header, 'th')}{body}</table>"
