from jupyter_client.manager import run_kernel
from support import make_loans, save_csv

FIT_CELL = """
import pickle, pandas
from autoimb import AutoImbClassifier
table = pandas.read_csv("data.csv")
AutoImbClassifier(trials=4, models=["linear"], out="run").fit(table.drop(columns="y"), table.y)
"""


def test_kernel_displays_progress_and_results_with_escaped_names():
    save_csv(make_loans().rename(columns={"debt": "<i>debt"}))
    with run_kernel() as kernel:

        def execute_cell(cell):
            messages = []
            reply = kernel.execute_interactive(cell, output_hook=messages.append, timeout=120)
            assert reply["content"]["status"] == "ok"
            outputs = (message["content"].get("data", {}) for message in messages)
            return [data["text/html"] for data in outputs if "text/html" in data]

        progress, *_, estimator = execute_cell(FIT_CELL)
        [model] = execute_cell("pickle.load(open('run/model.pkl', 'rb'))")
        [unfitted] = execute_cell("AutoImbClassifier()")
    assert "<progress" in progress
    assert "AutoImbClassifier" in unfitted
    assert "Expected F1" in estimator
    assert "linear" in estimator
    for html in (estimator, model):
        assert "&lt;i&gt;debt" in html
        assert "<i>" not in html
