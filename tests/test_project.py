"""The examples, the manual and the layering."""

import ast
import os
import re
import runpy
import shlex
import sys
from importlib.util import resolve_name
from pathlib import Path

import click
import pytest
from support import PROJECT_ROOT, find_free_port, read_summary, run_cli, spawn_process

import autoimb
from autoimb.cli import main

# A top-level module or package may import only those listed before it.
LAYERS = """
    runtime diagnostics errors utils limits results metrics options hyperparameters io inference
    temporal related dataset features models samplers decision validation trials execution search
    ensemble monitoring inspection tracking persistence reporting commands estimator_docs
    estimators cli __main__
""".split()  # noqa: SIM905
EXAMPLES = {
    "card_history.py": "terminal's",
    "compare_strategies.py": "threshold_tuned",
    "extreme_prices.py": "within the range",
    "fraud_costs.py": "least cost: threshold 0.024",
    "make_credit_data.py": "Wrote loans.csv",
    "make_data.py": "Wrote churn.csv",
    "make_related_data.py": "Wrote orders.csv",
    "tree_boundary.py": "class weights {0: 1, 1: 10}",
}
SOURCE_PATHS = list((PROJECT_ROOT / "autoimb").rglob("*.py"))
MANUAL = [PROJECT_ROOT / "README.md", *(PROJECT_ROOT / "docs").glob("*.md")]


def read_shell_blocks(page):
    return re.findall(r"(?s)```sh\n(.*?)```", page.read_text(encoding="utf-8"))


def list_imported_layers(source, package):
    """The top-level names of autoimb that `source`, a module of `package`, imports."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return {name.split(".")[1] for name in names if name.startswith("autoimb.")} - {"__version__"}


@pytest.mark.parametrize(
    "source",
    [
        "import autoimb.cli.fit",
        "from autoimb import cli",
        "from ..cli import fit",
        "from .. import cli",
    ],
)
def test_every_form_of_import_is_detected(source):
    assert list_imported_layers(source, "autoimb.io") == {"cli"}


def test_packages_import_only_from_lower_layers():
    violations = {}
    for path in set(SOURCE_PATHS) - {PROJECT_ROOT / "autoimb/__init__.py"}:
        parts = path.relative_to(PROJECT_ROOT).with_suffix("").parts
        imported = list_imported_layers(path.read_text(encoding="utf-8"), ".".join(parts[:-1]))
        if higher := imported - set(LAYERS[: LAYERS.index(parts[1]) + 1]):
            violations[path] = higher
    assert not violations


@pytest.mark.parametrize(
    "name", sorted(path.name for path in (PROJECT_ROOT / "examples").glob("*.py"))
)
def test_an_example_runs(name, capfd, monkeypatch, ready_store):
    monkeypatch.syspath_prepend(PROJECT_ROOT / "examples")
    runpy.run_path(str(PROJECT_ROOT / "examples" / name), run_name="__main__")
    assert EXAMPLES[name] in capfd.readouterr().out


def test_the_readmes_commands_run(ready_store):
    runpy.run_path(str(PROJECT_ROOT / "examples/make_data.py"), run_name="__main__")
    pages = "README.md", "docs/explaining.md"
    script = "".join(block for page in pages for block in read_shell_blocks(PROJECT_ROOT / page))
    commands = re.findall(r"(?m)^(?:.*&& )?autoimb ((?!ui|compare)[^#\n]+)", script)
    assert len(commands) >= 3
    for command in map(shlex.split, commands):
        assert run_cli(*command, *["--trials", 2] * (command[0] == "fit")).output


def test_the_command_reference_is_current():
    """Run with UPDATE_DOCS=1 to regenerate it."""
    root = click.Context(main, info_name="autoimb", terminal_width=100, **main.context_settings)
    parts = [
        "# Commands\n\nThis page is what `--help` prints. Exit status 2 means "
        "a mistake in the input, 1 that\nthe search gave no model or --register failed, and 3 that "
        "`monitor` found drift or `evaluate --gate` failed.\n"
    ]
    for name, command in main.commands.items():
        text = command.get_help(click.Context(command, root, name))
        parts.append(f"## autoimb {name}\n\n```text\n{text}\n```\n")
    page = PROJECT_ROOT / "docs/commands.md"
    if os.environ.get("UPDATE_DOCS"):
        page.write_text("\n".join(parts), encoding="utf-8")
    assert page.read_text(encoding="utf-8").split() == "\n".join(parts).split()


def test_the_manuals_links_resolve():
    for page in MANUAL:
        for link in re.findall(r"\]\((?!http)([^)]+)", page.read_text(encoding="utf-8")):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {link}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
                anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
                assert anchor in anchors, f"{page.name}: {link}"


def test_the_manuals_commands_have_only_real_flags():
    for page in MANUAL:
        script = "".join(read_shell_blocks(page)).replace("\\\n", "")
        for name, rest in re.findall(r"(?m)^autoimb (\w+)([^#\n]*)", script):
            known = {flag for param in main.commands[name].params for flag in param.opts}
            assert set(re.findall(r"--[\w-]+", rest)) <= known, f"{page.name}: {name}{rest}"


@pytest.mark.slow
def test_the_walk_through_runs_as_written(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    Path("examples").symlink_to(PROJECT_ROOT / "examples")
    script = "".join(read_shell_blocks(PROJECT_ROOT / "docs/walkthrough.md"))
    script = script.replace("5001", str(find_free_port())).replace("--time-budget 30", "--trials 3")
    with (
        open("log", "w") as log,
        spawn_process("bash", "-ec", script, stdout=log, stderr=log) as shell,
    ):
        status = shell.wait(600)
    output = Path("log").read_text()
    assert status == 0, output
    assert "a leak: it recodes the target" in output
    assert "Registered as models:/fraud/1" in output
    assert '{"predictions": [{"prediction": "yes"' in output
    assert "No drift" in output
    assert "against this card's" in Path("alerts.csv").read_text()


def test_no_private_module_of_a_library_is_imported():
    for path in SOURCE_PATHS:
        imported = re.findall(r"(?m)^\s*(?:from|import) ([\w.]+)", path.read_text(encoding="utf-8"))
        assert not [name for name in imported if "._" in name], path


@pytest.mark.parametrize("name", ["AutoImbClassifier", "AutoImbRegressor", "SMOGN"])
def test_every_public_parameter_is_documented(name):
    public_class = getattr(autoimb, name)
    assert set(public_class().get_params()) <= set(
        re.findall(r"(?m)^ *(\w+) : ", public_class.__doc__)
    )


def test_the_page_on_extending_runs():
    runpy.run_path(str(PROJECT_ROOT / "examples/make_data.py"), run_name="__main__")
    page = (PROJECT_ROOT / "docs/extending.md").read_text(encoding="utf-8")
    Path("page.py").write_text("".join(re.findall(r"(?s)```python\n(.*?)```", page)))
    model = runpy.run_path("page.py", run_name="__main__")["model"]
    assert model.summary_["metric"] == "profit"
    assert model.summary_["search"]["failed"] == 0
    assert {"boosting", "KNeighborsClassifier"} <= set(model.leaderboard_.model)
    assert "svm_smote" in set(model.leaderboard_.resampler)


def test_the_recipe_for_a_reviewed_model_runs(ready_store):
    runpy.run_path(str(PROJECT_ROOT / "examples/make_credit_data.py"), run_name="__main__")
    script = "".join(read_shell_blocks(PROJECT_ROOT / "docs/review.md")).replace("\\\n", "")
    for command in map(shlex.split, re.findall(r"autoimb (.*?)(?: &&|\n)", script)):
        run_cli(*command, *["--trials", 3] * (command[0] == "fit"))
    assert "false-positive rate" in Path("validation.html").read_text(encoding="utf-8")
    assert "The gate passes" in Path("promotion.html").read_text(encoding="utf-8")
    assert read_summary("card-next")["floor"]["met"]
    assert Path("card-next/scorecard.csv").exists()


def test_the_recipes_for_related_tables_run():
    runpy.run_path(str(PROJECT_ROOT / "examples/make_related_data.py"), run_name="__main__")
    page = PROJECT_ROOT / "docs/related.md"
    for command in map(
        shlex.split, re.findall(r"(?m)^autoimb (.*)", "".join(read_shell_blocks(page)))
    ):
        result = run_cli(*command, *["--trials", 3, "--no-tracking"] * (command[0] == "fit"))
    assert "The first alert came a median of" in result.stdout
    assert "tickets: " in Path("calls.csv").read_text()
    assert read_summary("pump-run")["estimate"]["value"] > 0.5
    blocks = re.findall(r"(?s)```python\n(.*?)```", page.read_text(encoding="utf-8"))
    Path("page.py").write_text("".join(blocks))
    assert runpy.run_path("page.py")["request"]["dataframe_records"][0]["orders"]
