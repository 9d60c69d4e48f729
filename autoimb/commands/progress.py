"""A fit's progress in one line, for a terminal or a notebook."""

import math
import time
from collections.abc import Callable

from autoimb.commands.shared.fit_session import FitCallback, FitRequest
from autoimb.diagnostics import Diagnostic
from autoimb.metrics.registry import get_metric
from autoimb.reporting.messages import format_score, get_metric_title, pluralize_count
from autoimb.results import RunSetup
from autoimb.trials.trial import Trial


class ProgressReporter(FitCallback):
    """Calls `show_progress` with the line and the elapsed fraction of the budget."""

    def __init__(self, request: FitRequest, show_progress: Callable[[str, float], None]) -> None:
        self.request, self.show_progress, self.trial_count = request, show_progress, 0
        self.best_score, self.best_trial_text = -math.inf, ""

    def on_start(self, setup: RunSetup, diagnostics: list[Diagnostic]) -> None:
        self.metric, self.setup_diagnostics = get_metric(setup["metric"]), diagnostics
        self.metric_title = get_metric_title(setup["metric"], setup["task"])

    def on_trial(self, trial: Trial) -> None:
        self.trial_count += 1
        if (signed_score := trial.get_signed_score(self.metric)) > self.best_score:
            self.best_score, config = signed_score, trial.config
            score = f"{self.metric_title} {format_score(trial.metrics[self.metric.name])}"
            self.best_trial_text = f", best {score} ({config.model}, {config.resampler})"

    def on_wait(self) -> None:
        budget, seconds = self.request.budget, time.monotonic() - self.request.start_time
        text = (
            f"{seconds:.0f} s, {pluralize_count(self.trial_count, 'trial')}{self.best_trial_text}"
        )
        trial_fraction = self.trial_count / (budget.trials or math.inf)
        self.show_progress(text, max(seconds / (budget.seconds or math.inf), trial_fraction))
