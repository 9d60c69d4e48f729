from support import make_cv_context, make_loans

from autoimb.hyperparameters import TrialConfig
from autoimb.trials.trial import PruningBound, run_trial


def test_only_a_trial_above_the_bound_is_pruned():
    context = make_cv_context(make_loans(2000), folds=5)
    strong = context.space.normalize_config(TrialConfig("linear"))
    weak = context.space.normalize_config(TrialConfig("tree", params={"depth": 2}))
    best_losses = context.evaluator.compute_losses(run_trial(context, 0, strong, None).scores)
    bound = PruningBound(best_losses, slack=0.001)
    assert run_trial(context, 1, weak, bound).trial.state == "pruned"
    assert run_trial(context, 2, strong, bound).trial.state == "complete"
