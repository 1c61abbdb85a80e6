"""What today's code makes of a copy of the fixtures, as plain data. Each reading may change its copy.

When Rota's own names change, follow them here. What a reading gives must stay as `expected.json` has it.
"""

import gzip
import hashlib
import io
import json
import shutil
from contextlib import closing
from pathlib import Path

from rota._budgets.document import read_document
from rota._client.login import saved_login
from rota._cluster.agent import NodeAgent
from rota._cluster.links import AgentSettings
from rota._ensemble.work.output import each_output
from rota._files.cluster_file import cluster_to_dict, read_cluster
from rota._files.job_file import read_job_file
from rota._files.state_file import read_state
from rota._hardware.cards.costs import stored_costs
from rota._hardware.cards.keeper import Keeper
from rota._hardware.cards.opening import open_emulated
from rota._home import Home
from rota._import.folder import read_manifest
from rota._mig.agent.weights import read_weights
from rota._plain import to_plain
from rota._server.process.listening import remembered
from rota._server.web.sessions import Sessions
from rota._sizing.catalogue_file import read_catalogue
from rota._sizing.pilot.calibration import read_calibration
from rota._store.archives import read_for_job
from rota._store.databases.opening import open_database
from rota._store.store import Store
from rota._store.users import digest_of
from rota._supervisor.code import unpacking
from rota._supervisor.monitoring.progress import read_reports
from rota._supervisor.records import RunFolder
from tests.support.live import Live
from tests.support.people import api

FIXTURES = Path(__file__).with_name("fixtures")
RELEASED = FIXTURES / "SHA256SUMS"  # of each version's own list
_OUTPUT = "ensemble/commands.journal.output/run-1"
_WORDING = ("text", "summary", "effects", "assumptions")  # which is not promised


def unpacked(fixture: Path, copy: Path) -> Path:
    shutil.copytree(fixture, copy, dirs_exist_ok=True)
    for packed in copy.rglob("*.gz"):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
        packed.unlink()
    return copy


def facts_of(copy: Path) -> dict:
    """What the script noted as it went: secrets that were shown once, ids and times."""
    return json.loads((copy / "facts.json").read_text())


def served(live: Live, facts: dict) -> dict:
    """All that a server on the fixture's home answers, as its owner asks."""
    period = f"since={facts['began']}&until={facts['ended']}"
    paths = ["jobs", "queue", "nodes", "maintenance", "tokens?everyone=true", "audit?limit=1000", "config"]
    paths += ["budgets/tree", "budgets/changes", "budgets/requests?open=false", f"measures/statement?{period}"]
    paths += [f"arrays/{facts['jobs']['array']}", f"jobs/{facts['jobs']['idle']}/utilisation", "users/researcher"]
    paths += ["users/lead"]
    with api(live) as owner:
        ids = [job["id"] for job in owner.get("/jobs").json()["jobs"]]
        paths += [f"jobs/{job}{part}" for job in ids for part in ("", "/request")]
        answers = {path.partition("?")[0]: owner.get(f"/{path}").raise_for_status().json() for path in paths}
    with api(live, facts["token"]) as researcher:
        answers |= {path: researcher.get(f"/{path}").raise_for_status().json() for path in ("whoami", "secrets")}
    return _settled(answers | {"logs": {job: live.log(job) for job in ids}})


def files(copy: Path) -> dict:
    facts, home = facts_of(copy), Home(copy / "home")
    runs = {
        str(path.parent.relative_to(copy)): RunFolder(path.parent) for path in copy.glob("home/runs/*/*/start.json")
    }
    weights = read_weights(copy / "mig/weights.json")
    return _settled(
        {
            "runs": {
                name: [run.read_start(), run.read_end(), run.read_made(), list(map(json.loads, read_reports(run)))]
                for name, run in runs.items()
            },
            "snapshot": _snapshot(copy, facts),
            "node": _node(copy / "node"),
            "login": saved_login(Home(copy / "client")),
            "listen": remembered(home),
            "session": Sessions(home).find(digest_of(facts["session"]), facts["ended"]),
            "cluster file": cluster_to_dict(read_cluster(copy / "files/cluster.yaml")),
            "job file": read_job_file(copy / "files/job.yaml"),
            "budgets": read_document((copy / "files/budgets.yaml").read_text(), "budgets.yaml"),
            "catalogue": read_catalogue([copy / "files/catalogue.yaml"]).card("capped-h100").power,
            "calibration": read_calibration(copy / "files/calibration.yaml"),
            "state": read_state(copy / "exported/state.json"),
            "import": read_manifest(copy / "imported"),
            "output": {task: text.decode() for task, text in each_output(copy / _OUTPUT)},
            "weights": {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in weights.items()},
            "card": _card(copy / "mig/cards"),
        }
    )


def checksums(folder: Path) -> str:
    """In the form of sha256sum."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != "SHA256SUMS")
    return "".join(f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(folder)}\n" for path in paths)


def _snapshot(copy: Path, facts: dict) -> dict:
    with closing(Store(open_database(copy / "home/rota.db"))) as store:
        archive = read_for_job(store, facts["jobs"]["snapshot"], facts["snapshot"], 0)
    unpacking.unpack(io.BytesIO(archive), code := copy / "code", copy, ())
    return {path.name: path.read_text() for path in code.iterdir()}


def _node(folder: Path) -> list:
    with closing(NodeAgent(AgentSettings("n0", str(folder), "127.0.0.1", emulated_gpus=2))) as agent:
        return [(share.job, share.attempt, share.term, share.plan) for share in agent._shares.current()[1]]


def _card(folder: Path) -> dict:
    card = open_emulated("A100", folder, time_scale=0)
    held = Keeper(card, folder, name="fixture").survey().held
    return {
        "held": [(each.spot, each.uuid, label) for each, label in held.items()],
        "costs": stored_costs(folder, card.uuid),
    }


def _settled(value):
    def without_wording(pairs):
        return {key: part for key, part in pairs if key not in _WORDING}

    return json.loads(json.dumps(to_plain(value)), object_pairs_hook=without_wording)
