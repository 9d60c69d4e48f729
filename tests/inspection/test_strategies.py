from dataclasses import replace

import numpy as np
from support import make_cv_context, make_loans

from autoimb.hyperparameters import TrialConfig
from autoimb.inspection.strategies import _predict_with_tuned_rule
from autoimb.trials.trial import predict_splits


def test_forward_folds_never_tune_a_threshold_on_later_periods():
    context = make_cv_context(make_loans(1500).assign(day=np.arange(1500)), folds=4, time="day")
    outputs = predict_splits(context, context.space.normalize_config(TrialConfig("linear")))
    for index in range(4):
        y = np.where(context.folds.periods >= index, 1 - context.evaluator.y, context.evaluator.y)
        corrupted = replace(context, evaluator=replace(context.evaluator, y=y))
        np.testing.assert_array_equal(
            *(_predict_with_tuned_rule(c, outputs, index) for c in (context, corrupted))
        )
