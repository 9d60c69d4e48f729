import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from support import (
    FAST_FIT_FLAGS,
    make_loans,
    make_payments,
    make_tickets,
    run_fit_cli,
    run_predict_cli,
    save_csv,
)

from autoimb.persistence.model_file import load_model
from autoimb.tracking.requirements import format_requirements

CELLS = "runtime.parsing.cells"
SCRIPT_WITHOUT_DEPENDENCIES = """
import sys
class Missing:
    def find_spec(name, *_):
        if name in ("autoimb", "optuna", "mlflow", "imblearn", "pyarrow"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Missing)
import pickle, pandas
model = pickle.loads(pickle.dumps(pickle.load(open(sys.argv[1], "rb"))))
print(*model.predict(pandas.read_csv(sys.argv[2])))
"""


@pytest.mark.parametrize(
    ("fixture", "make_table"), [("binary_run", make_loans), ("tickets_run", make_tickets)]
)
def test_the_pickle_needs_no_autoimb_and_can_be_pickled_again(request, fixture, make_table):
    run, new = request.getfixturevalue(fixture), make_table(200, seed=1)
    command = [sys.executable, "-c", SCRIPT_WITHOUT_DEPENDENCIES, run / "model.pkl", save_csv(new)]
    output = subprocess.check_output(command, text=True).split()
    assert output == list(run_predict_cli(run, new).prediction)


def test_the_pickle_contains_no_token_of_a_text_and_no_id(tickets_run):
    content = (tickets_run / "model.pkl").read_bytes()
    assert b"ombudsman" not in content
    assert b"e0010" not in content.lower()
    assert "scipy==" in (tickets_run / "requirements.txt").read_text()


def test_a_text_score_is_independent_of_batch_and_case(tickets_run):
    model, rows = load_model(tickets_run), make_tickets(9000, seed=1)
    rows.loc[:1, "note"] = [None, "?!"]
    alone = [model.predict_proba(row)[0] for row in rows[:20].to_dict("records")]
    batch = model.predict_proba(rows.assign(note=rows.note.str.upper()))
    assert batch[:20] == pytest.approx(np.array(alone), abs=1e-5)
    assert model.predict(rows[:0]).shape == (0,)


def reduce_model(run):
    function, (expression, scope) = load_model(run).__reduce__()
    return function, expression, scope, *scope["stored"]


def test_models_of_two_releases_share_a_process(binary_run):
    function, expression, scope, *_ = reduce_model(binary_run)
    scope["sources"] = scope["sources"] | {CELLS: scope["sources"][CELLS] + "# later\n"}
    other, installed = function(expression, scope), load_model(binary_run)
    assert type(other) is not type(installed)
    assert list(pickle.loads(pickle.dumps(other)).predict(make_loans(50))) == list(
        installed.predict(make_loans(50))
    )


def load_with_other_versions(run, module=CELLS, old="", new=""):
    """Under other versions, whose different behaviour is imitated by changing the model's code."""
    function, expression, scope, package, state, versions, expected = reduce_model(run)
    assert old in scope["sources"][module]
    sources = scope["sources"] | {module: scope["sources"][module].replace(old, new)}
    changed = package, state, versions | {"numpy": "1.0"}, expected
    return function(expression, scope | {"sources": sources, "stored": changed})


@pytest.mark.parametrize("fixture", ["binary_run", "regression_run", "tickets_run", "payments_run"])
def test_other_versions_are_accepted_if_they_predict_the_same(request, fixture):
    assert load_with_other_versions(request.getfixturevalue(fixture)).card


@pytest.mark.parametrize(
    ("module", "old", "new"),
    [
        (CELLS, ".casefold()", ""),
        ("runtime.features.numeric", "numbers -= self.center", "numbers += self.center"),
        ("runtime.decision.rules", ">= self.threshold", "< self.threshold"),
    ],
)
def test_the_self_check_covers_parsing_encoding_and_the_decision(binary_run, module, old, new):
    with pytest.raises(RuntimeError, match=r"needs .*numpy 1\.0"):
        load_with_other_versions(binary_run, module, old, new)


def test_loading_leaves_the_import_system_unchanged(binary_run):
    finders = list(sys.meta_path)
    pickle.loads((binary_run / "model.pkl").read_bytes())
    assert sys.meta_path == finders


def test_commands_do_not_run_the_embedded_source(binary_run):
    content = (binary_run / "model.pkl").read_bytes()
    Path("model.pkl").write_bytes(content.replace(b"import numpy as np", b"raise SystemExit  "))
    assert len(run_predict_cli("model.pkl", make_loans(20))) == 20


@pytest.mark.skipif("OLDEST_PYTHON" not in os.environ, reason="needs the interpreter of .ci/run")
@pytest.mark.parametrize(
    ("fixture", "make_table"),
    [
        ("regression_run", make_loans),
        ("tickets_run", make_tickets),
        ("payments_run", make_payments),
    ],
)
def test_the_pickle_loads_on_the_oldest_supported_python(request, fixture, make_table):
    run, path = request.getfixturevalue(fixture), save_csv(make_table(seed=1)[-200:])
    script = (
        "import json, pickle, sys, pandas; assert sys.version_info[:2] == (3, 11)\n"
        "table = pickle.load(open(sys.argv[1], 'rb')).predict_table(pandas.read_csv(sys.argv[2]))\n"
        "print(json.dumps(table.iloc[:, -1].tolist()))"
    )
    command = [os.environ["OLDEST_PYTHON"], "-c", script, run / "model.pkl", path]
    expected = run_predict_cli(run, path).iloc[:, -1].tolist()
    assert json.loads(subprocess.check_output(command)) == pytest.approx(expected, abs=1e-5)


def test_a_wide_model_checks_itself_too():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 250))).add_prefix("x")
    run_fit_cli(noise.join(make_loans()), *FAST_FIT_FLAGS)
    assert load_with_other_versions(Path("run")).card
    with pytest.raises(RuntimeError, match="needs"):
        load_with_other_versions(Path("run"), CELLS, ".casefold()", "")


def test_a_method_survives_cloudpickle_into_a_fresh_process(binary_run):
    """As Spark and Dask send it."""
    model, new = pickle.loads((binary_run / "model.pkl").read_bytes()), make_loans(50, seed=1)
    Path("task.pkl").write_bytes(cloudpickle.dumps((model.predict, lambda X: model.predict(X))))
    script = (
        "import sys; sys.modules['autoimb'] = None; import pickle, pandas\n"
        "for f in pickle.load(open('task.pkl', 'rb')): print(*f(pandas.read_csv(sys.argv[1])))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script, save_csv(new)], text=True
    ).split()
    assert output == 2 * list(model.predict(new))


def test_the_requirements_never_name_xgboost_cpu():
    assert format_requirements({"python": "3.11", "xgboost-cpu": "3.2.0"}) == ["xgboost==3.2.0"]
    assert format_requirements({"xgboost": "3.1.0", "xgboost-cpu": "3.2.0"}) == ["xgboost==3.1.0"]
