"""Measures the time and memory of every feature at three table sizes, in the CLI and in Python.

python benchmarks/speed.py [ROWS...]
"""

import pickle
import sys
import tempfile
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path

import imblearn.combine  # noqa: F401  Imported early, so that no timing includes the import.
from measure import measure_call, measure_command
from tables import make_business_table, make_complaints, make_payments

from autoimb import AutoImbClassifier
from autoimb.dataset.builder import prepare_dataset
from autoimb.dataset.training import TrainingData
from autoimb.execution.executor import apply_worker_settings
from autoimb.features.encoder import FeatureOptions, FoldEncoder
from autoimb.hyperparameters import TrialConfig
from autoimb.io.table import Table
from autoimb.metrics.registry import METRICS
from autoimb.options import Options
from autoimb.trials.context import make_context
from autoimb.trials.pipeline import resample_training_data
from autoimb.validation.folds import make_folds

SEED = 21
FIT_FLAGS = "--target target --trials 6"
HISTORY_FLAGS = "--time at --entity card --entity terminal"
COMMANDS = {
    "`inspect`": "inspect data.csv --target target",
    "`fit`": f"fit data.csv {FIT_FLAGS} --out run",
    "`predict`": "predict run data.csv",
    "`predict --top 100 --reasons 3`": "predict run data.csv --top 100 --reasons 3",
    "`evaluate`": "evaluate run data.csv",
    "`monitor`": "monitor run data.csv",
    "`compare`": "compare data.csv --target target --models linear --resamplers under,smote"
    " --folds 5",
    "`report`": "report run",
    "`fit`, text": f"fit text.csv {FIT_FLAGS} --out text",
    "`predict`, text": "predict text text.csv",
    "`fit`, history": f"fit log.csv {FIT_FLAGS} {HISTORY_FLAGS} --out log",
    "`predict`, history": "predict log new_events.csv",
    "`update`": "update log new_events.csv --out updated",
}


def make_tables(row_count):
    log = make_payments(2 * row_count, seed=SEED)
    return {
        "data": make_business_table(row_count, model_seed=SEED),
        "text": make_complaints(row_count, token_count=30, level_count=row_count // 10),
        "log": log[:row_count],
        "new_events": log[row_count:],
    }


def iter_api_calls(directory, tables):
    """Yields (label, function). The models are those that `COMMANDS` wrote to `directory`."""
    model, text_model, history_model = (
        pickle.loads((directory / run / "model.pkl").read_bytes()) for run in ("run", "text", "log")
    )
    table, texts, new_events = tables["data"], tables["text"], tables["new_events"]
    # Warm-up calls, so that no timing includes a lazy import.
    model.predict(table.head(1))
    text_model.predict(texts.head(1))

    def make_fit_call(name, **options):
        X = tables[name].drop(columns="target")
        return partial(AutoImbClassifier(trials=6, **options).fit, X, tables[name].target)

    history_options = {"time": "at", "entity": ["card", "terminal"]}
    yield "`AutoImbClassifier.fit`", make_fit_call("data")
    yield "`AutoImbClassifier.fit`, text", make_fit_call("text")
    yield "`AutoImbClassifier.fit`, history", make_fit_call("log", **history_options)
    yield "`model.predict`", partial(model.predict, table)
    yield "`model.predict`, text", partial(text_model.predict, texts)
    yield "`model.predict`, history", partial(history_model.predict, new_events)
    yield "`model.update`", partial(history_model.update, new_events, new_events.target)
    yield "`model.reasons`, a hundredth of the rows", partial(model.reasons, table[::100])
    yield "`model.reasons`, text", partial(text_model.reasons, texts[::100])
    with apply_worker_settings():
        yield from iter_component_calls(len(table))


def iter_component_calls(row_count):
    """Yields (label, function) for each resampler and model, once even if both tasks have it."""
    for rare_share, model_names in ((0.05, None), (None, ["mars"])):
        table = make_business_table(row_count, rare_share=rare_share, model_seed=SEED)
        data = prepare_dataset(Table(table.drop(columns="target")), table["target"], Options())
        context = make_context(data, make_folds(data, None, 0), Options(), METRICS["f1"])
        target, space, n_classes = data.target, context.space, len(data.target.class_names)
        encoder, features = FoldEncoder(
            "", data.features, data.blocks, target.y, n_classes, context.folds.groups
        ).fit(FeatureOptions())
        training_data = TrainingData(features, target.y, data.weights, target.strata, n_classes)
        for name, entry in space.resamplers.items():
            if name != "none" and (rare_share or name not in ("under", "over")):
                config = space.normalize_config(TrialConfig("linear", name))
                sampler = entry.build(config.get_step_params("resampler"), target, 0)[0]
                resample = partial(resample_training_data, sampler, training_data, encoder, target)
                yield f"resampler `{name}`", resample
        for name in model_names or space.models:
            config = space.normalize_config(TrialConfig(name))
            yield f"model `{name}`, one fold", partial(context.fit_split, config, 0)


def iter_measurements(directory, tables):
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.csv", index=False)
    for label, command in COMMANDS.items():
        yield label, measure_command(*command.split(), cwd=directory)
    for label, function in iter_api_calls(directory, tables):
        yield label, measure_call(function)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    row_counts = [int(argument) for argument in sys.argv[1:]] or [1000, 10_000, 100_000]
    cells_by_label = defaultdict(list)
    for row_count in row_counts:
        with tempfile.TemporaryDirectory() as directory:
            measurements = iter_measurements(Path(directory), make_tables(row_count))
            for label, (seconds, peak_mb) in measurements:
                cell = f"{float(f'{seconds:.2g}'):g} s, {peak_mb:,.0f} MB"
                cells_by_label[label].append(cell)
                print(row_count, label, cell, file=sys.stderr)
    print("| Feature |", *(f"{row_count:,} rows |" for row_count in row_counts))
    print("|---" * (len(row_counts) + 1) + "|")
    for label, cells in cells_by_label.items():
        print(f"| {label} |", *(f"{cell} |" for cell in cells))
