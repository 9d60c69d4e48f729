"""Chooses between local worker processes and a Dask cluster."""

from autoimb.diagnostics import Parameter
from autoimb.errors import InputError
from autoimb.execution.executor import Executor
from autoimb.execution.local import LocalExecutor
from autoimb.options import SearchBudget
from autoimb.trials.context import CVContext


def make_executor(context: CVContext, budget: SearchBudget) -> Executor:
    if not budget.scheduler:
        return LocalExecutor(context, budget.jobs)
    try:
        from autoimb.execution.cluster import ClusterExecutor
    except ModuleNotFoundError as error:
        message = t"{Parameter('scheduler')} needs Dask."
        raise InputError("missing_extra", message, "Install autoimb's [dask] extra.") from error
    return ClusterExecutor(context, budget.scheduler)
