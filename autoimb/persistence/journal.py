"""Serializes a study as the journal file that Optuna and its dashboard read."""

import json
from typing import Any

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import BaseJournalBackend

from autoimb.utils.global_settings import QUIET_OPTUNA


class _InMemoryBackend(BaseJournalBackend):
    """The file backend locks and syncs for each entry, and could leave a partial file."""

    def __init__(self) -> None:
        self.entries: list[dict[str, Any]] = []

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return self.entries[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self.entries += logs


def serialize_study(study: optuna.Study) -> bytes:
    backend = _InMemoryBackend()
    with QUIET_OPTUNA:
        copy = optuna.create_study(storage=JournalStorage(backend), study_name=study.study_name)
        copy.add_trials(study.get_trials(deepcopy=False))
    return "".join(json.dumps(entry) + "\n" for entry in backend.entries).encode()
