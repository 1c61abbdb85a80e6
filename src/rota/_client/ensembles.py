"""The client with which an ensemble that was started by hand tells of its progress."""

from collections.abc import Mapping
from typing import Any

from rota._api.ensembles import Ensemble
from rota._client.calls import Calls


class EnsemblesClient(Calls):
    def report_ensemble(self, report: Mapping[str, Any]) -> Ensemble:
        return self._post(Ensemble, "/ensembles", report)
