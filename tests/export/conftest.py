import json

import pytest

from rota._api.history import ServerState
from rota._export.scenarios import export_history, export_present
from rota._files.scenario_folder import write_folder
from rota._plain import from_plain, to_plain
from rota._server.answers import exports


@pytest.fixture
def export(control, tmp_path):
    """Exports the controller's history or present, and gives the folder and what was assumed."""

    def export(now: bool = False):
        present, snapshot = control.controller.snapshot()
        jobs = exports.past_jobs(present, (), cursor=0, limit=1000).jobs
        if now:
            sent = json.dumps(to_plain(exports.server_state(present, snapshot)))
            exported = export_present(from_plain(ServerState, json.loads(sent)), jobs)
        else:
            changes = exports.node_changes(present, cursor=0, limit=1000).changes
            exported = export_history(exports.served_cluster(present), jobs, changes)
        write_folder(tmp_path / "scenario", exported.text_by_file, "export")
        return tmp_path / "scenario", " ".join(exported.assumptions)

    return export
