from pathlib import Path

import numpy as np
from support import make_loans, run_fit_cli

from autoimb.hyperparameters import TrialConfig
from autoimb.metrics.registry import METRICS
from autoimb.trials.store import TrialStore
from autoimb.trials.trial import Trial, TrialOutcome
from autoimb.validation.ensemble_selection import SHORTLIST_SIZE


def test_store_keeps_every_record_and_only_shortlisted_models(tmp_path):
    store = TrialStore(tmp_path, METRICS["f1"])
    for number in np.random.default_rng(0).permutation(50).tolist():
        trial = Trial(number, TrialConfig("linear"), "complete", 0.0, number, metrics={"f1": 0.5})
        store.add_outcome(TrialOutcome(trial, np.zeros((3, 1)), b"model"))
    reopened = TrialStore(tmp_path, METRICS["f1"])
    assert len(reopened.trials) == 50
    assert sorted(reopened.retained) == sorted(store.retained) == list(range(SHORTLIST_SIZE))
    assert len(reopened.scores) == len(store.scores) == 50


def test_resume_replaces_a_trial_with_a_truncated_record():
    flags = ["--models", "linear", "--trials", 3, "--no-tracking"]
    run_fit_cli(make_loans(), *flags)
    Path("run/state/trial-000001.pkl").write_bytes(b"")
    assert run_fit_cli(make_loans(), *flags, "--resume")["trials"] == 3
