"""The page that `evaluate --out` writes, with the record of what was scored."""

import hashlib
from pathlib import Path

from autoimb import __version__
from autoimb.commands.evaluate import Evaluation
from autoimb.io.source import DataSource, Inputs
from autoimb.metrics.relevance import Relevance
from autoimb.persistence.provenance import build_provenance
from autoimb.reporting import plots
from autoimb.reporting.html import load_template
from autoimb.runtime.model import Model
from autoimb.utils.files import write_atomic


def write_validation_report(
    out: Path,
    evaluation: Evaluation,
    model: Model,
    inputs: Inputs,
    files: list[tuple[Path | str, bytes]],
    command: str,
) -> None:
    """`files` has the location and the content of the model, and then of any other model."""
    card, result, evaluator = model.card, evaluation.result, evaluation.evaluator
    rows = plots.ScoredSample(evaluator.y, *evaluation.outputs, evaluator.weights)
    if model.labels:
        figures = plots.plot_classification(rows, model.labels.trained_names)
    else:
        figures = plots.plot_regression(rows, Relevance.from_json(card["relevance"] or {}))
    count = result["training_rows_left_out"]
    excluded = f", besides {count:,} training rows" if count else ""
    record = {"Scored": build_provenance(None, None)["created"], "Command": command}
    record |= {"Data": _describe_source(inputs.data), "Rows": f"{result['rows']:,}{excluded}"}
    record |= {f"Related table {name}": _describe_source(s) for name, s in inputs.related.items()}
    for title, (location, content) in zip(("Model", "Other model"), files, strict=False):
        record[title] = f"{location}, SHA-256 {hashlib.sha256(content).hexdigest()}"
    if model.labels and (threshold := model.rules.get_threshold(False)) is not None:
        positive = model.labels.trained_names[1]
        record["Decision"] = f"{positive!r} from a probability of {threshold:.4g}"
    versions = ", ".join(f"{name} {version}" for name, version in model.versions.items())
    record["Versions"] = f"Scored by autoimb {__version__}. The model was saved with {versions}"
    template = load_template("validation.html")
    write_atomic(
        out, template.render(result=result, card=card, figures=figures, record=record).encode()
    )


def _describe_source(source: DataSource) -> str:
    digest = build_provenance(source, None)["data_sha256"]
    parts = (
        source.name if source.path else str(source),
        source.query,
        digest and f"SHA-256 {digest}",
    )
    return ", ".join(filter(None, parts))
