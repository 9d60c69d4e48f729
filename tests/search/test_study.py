from dataclasses import replace
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from faulty_work import raise_error
from optuna.storages.journal import JournalFileBackend
from support import make_cv_context, make_loans, run_fit_cli

from autoimb import AutoImbClassifier
from autoimb.metrics.registry import METRICS
from autoimb.models.catalog import MODELS
from autoimb.options import DecisionConstraints, Options
from autoimb.search.study import TrialProposer
from autoimb.trials.space import make_space
from autoimb.trials.trial import Trial
from autoimb.validation.evaluators import make_evaluator

OPTUNA_STATES = {"complete": "COMPLETE", "pruned": "PRUNED", "failed": "FAIL"}


@pytest.mark.parametrize(("metric", "better", "worse"), [("mcc", 0.6, -0.1), ("cost", 0.01, 0.5)])
def test_scaled_objective_favors_the_better_metric_value(metric, better, worse):
    context = make_cv_context(make_loans())
    space = make_space(
        context.target, Options(models=("linear",), resamplers=("none", "under")), context.blocks
    )
    evaluator = make_evaluator(
        context.target, context.row_weights, METRICS[metric], DecisionConstraints()
    )
    proposer = TrialProposer(space, [], evaluator, seed=0, scale_by_metric=True)
    is_undersampled = []
    for _ in range(40):
        proposal = proposer.propose_trial()
        number, config = proposal.number, proposal.config
        is_undersampled.append(config.resampler == "under")
        scores = {metric: better if is_undersampled[-1] else worse}
        proposer.report_trial(Trial(number, config, "complete", 0.0, 0.1, metrics=scores), None)
    assert np.mean(is_undersampled[15:]) > 0.6


def load_stored_study():
    storage = optuna.storages.JournalStorage(JournalFileBackend("run/study.log"))
    return optuna.load_study(study_name="autoimb", storage=storage)


def test_study_matches_the_leaderboard(monkeypatch):
    monkeypatch.setitem(MODELS, "svm", replace(MODELS["svm"], build=raise_error))
    table, verbosity = make_loans(1500), optuna.logging.get_verbosity()
    model = AutoImbClassifier(trials=24, models=["linear", "tree", "svm"], out="run")
    leaderboard = (
        model.fit(table.drop(columns="y"), table.y).leaderboard_.set_index("trial").sort_index()
    )
    assert set(leaderboard.state) == set(OPTUNA_STATES)
    for study in (model.study_, load_stored_study()):
        assert [trial.state.name for trial in study.trials] == list(
            leaderboard.state.map(OPTUNA_STATES)
        )
        assert [trial.params["model"] for trial in study.trials] == list(leaderboard.model)
        assert study.best_value == leaderboard.loss[leaderboard.state == "complete"].min()
        assert study.best_params["linear__l2"] == leaderboard.l2[study.best_trial.number]
        assert study.best_trial.user_attrs["f1"] == leaderboard.f1[study.best_trial.number]
    assert optuna.logging.get_verbosity() == verbosity


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_optuna_plots_accept_the_stored_study(binary_run, monkeypatch):
    from optuna.visualization import matplotlib as plots

    monkeypatch.chdir(binary_run.parent)
    assert plots.plot_optimization_history(load_stored_study()).get_xlabel() == "Trial"
    assert plots.plot_slice(load_stored_study(), ["model"]).get_xlabel() == "model"


def test_resumed_study_keeps_trial_numbers_after_a_missing_record():
    flags = ["--models", "linear", "--no-tracking"]
    run_fit_cli(make_loans(), *flags, "--trials", 4)
    Path("run/state/trial-000001.pkl").unlink()
    run_fit_cli(make_loans(), *flags, "--trials", 6, "--resume")
    leaderboard, trials = pd.read_csv("run/leaderboard.csv"), load_stored_study().trials
    assert sorted(leaderboard.trial) == [0, 2, 3, 4, 5, 6]
    assert trials[1].state.name == "PRUNED"
    assert [trials[n].params["linear__l2"] for n in leaderboard.trial] == pytest.approx(
        leaderboard.l2
    )
