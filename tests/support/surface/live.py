"""The facts that only a running server shows: its routes, what `--json` prints, and a job's variables."""

import io
import json
import os
import shlex
from collections.abc import Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import rota
from rota._cli.commands import app_for
from tests.support.live import Live, held_until
from tests.support.people import api
from tests.support.runs import PATIENCE
from tests.support.surface import routes
from tests.support.surface.record import FOLDER, Fact

_EXAMPLES = FOLDER.parents[2] / "examples"
_CLUSTER = """\
topology: [rack]
nodes:
  - {names: "n[1-2]", gpus: 1, gpu_type: H100, labels: {rack: r1}}
  - {names: sliced, gpus: 1, gpu_type: A100, mig: all, labels: {rack: r2}}
budgets: {language: 1, vision: 1}
"""
_SCRIPT = """\
#!/bin/bash
#SBATCH --array=0 --nodes=1 --ntasks-per-node=1 --cpus-per-task=1 --gpus-per-node=H100:1 --time=10 --account=vision
env -0 > script.env
srun env -0 > step.env
"""
_PRINTS_VARIABLES = ("env", "-0")
_KEYED_BY_DATA = ("facts", "labels", "domains", "versions", "memory_gb", "cluster")
_NOT_ROTAS = ("HOME", "USER", "LOGNAME", "LANG", "TZ", "PATH", "PWD")


def facts(folder: Path) -> dict[str, set[Fact]]:
    with Live(folder) as live:
        live.up(_CLUSTER)
        with api(live) as owner:
            found = {"routes": routes.facts(owner.get("/openapi.json").json()) | routes.door_facts()}
        found["variables"] = {*_variables(live), *_slurm_variables(live)}
        with mock.patch.dict(os.environ, live.env, clear=True), chdir(live.folder):
            found["json"] = set(_printed(live))
        return found


def _variables(live: Live) -> Iterator[Fact]:
    role = rota.RoleRequest("ROLE", nodes=2, pack=("rack",), group=1)
    kinds = {"job": {"gpus": 1}, "array task": {"array": "0"}, "sliced job": {"slices": 1}, "role": {"roles": [role]}}
    for kind, fields in kinds.items():
        request = rota.JobRequest(_PRINTS_VARIABLES, project="vision", folder=str(live.folder), **fields)
        job = live.client.wait(live.client.submit(request, clean_env=True).id, PATIENCE)
        assert job.state == "completed", job.reason
        names = (pair.partition("=")[0] for pair in live.log(job.id).split("\0")[:-1])
        yield from ((kind, name) for name in names if name not in _NOT_ROTAS)


def _slurm_variables(live: Live) -> Iterator[Fact]:
    live("run", "--clean-env", live.write("job.sbatch", _SCRIPT))
    for kind in ("script", "step"):
        names = (pair.partition("=")[0] for pair in (live.folder / f"{kind}.env").read_text().split("\0"))
        yield from ((f"batch {kind}", name) for name in names if name.startswith("SLURM_"))


def _printed(live: Live) -> Iterator[Fact]:
    """Job 1 has completed, and 2 is an array."""
    running = live.submit(*held_until("never"), nodes=2, gpu_type="H100")
    live.until_ready(running)
    held = live.submit("true", hold=True)
    live.client.set_secret("KEY", "value")
    lines = {
        "show": ["show 1", "show 2"],
        "wait": ["wait 1"],
        "why": [f"why {held}"],
        "queue": ["queue"],
        "run": ["run --project vision --hold --detach -- true"],
        "cancel": [f"cancel {held}"],
        "budget set": ["budget set vision 60% --yes --no-preview"],
        "node maintenance plan": ["node maintenance plan sliced --in 7d --for 1h"],
        "token create": ["token create"],
        "mig plan": [f"mig plan {shlex.quote(str(_EXAMPLES))}/mig/tasks.csv --planner whole"],
        "size predict": ["size predict --model llama3-8b --gpu H100 --gpus 8 --global-batch 64 --tp 1 --pp 1"],
    }
    plain = ("budget", "budget show", "budget history", "node", "node maintenance", "report", "whoami", "user list")
    plain += ("token list", "secret list", "audit", "config show", "doctor")
    for command, examples in (lines | {each: [each] for each in plain}).items():
        for line in examples:
            yield from _keys(f"rota {command} --json", "", _run(line.replace(command, f"{command} --json", 1)))


def _run(line: str) -> object:
    words = shlex.split(line)
    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(io.StringIO()):
        app_for(words[0])(words, standalone_mode=False)
    return json.loads(printed.getvalue())


def _keys(subject: str, path: str, value: object) -> Iterator[Fact]:
    if isinstance(value, list):
        for item in value:
            yield from _keys(subject, f"{path}[]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{subject} {path}".strip(), key
            if key not in _KEYED_BY_DATA:
                yield from _keys(subject, f"{path}.{key}", item)
