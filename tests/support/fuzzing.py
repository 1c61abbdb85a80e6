"""Spoil samples of every kind of input at random, and report whatever is neither read nor refused.

    python -m tests.support.fuzzing [--seconds 60] [--seed 0] [--only NAME ...]

The time is CPU time, shared equally among the targets. Exits 1 after a crash or a slow answer.
"""

import argparse
import contextlib
import io
import random
import re
import shutil
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rota._api.arrays import parse_array
from rota._api.dependencies import parse_dependency
from rota._budgets.amounts import parse_amount
from rota._cli.commands import app_for
from rota._ensemble.commands.points import parse_axis
from rota._ensemble.commands.template import Template
from rota._errors import InputError, InputWarning
from rota._files.host_ranges import expand_hosts
from rota._files.link_matrix import parse_link_matrix
from rota._files.notation import Notation
from rota._files.roles import parse_roles
from rota._files.settings import parse_fraction
from rota._files.slice_times import parse_slice_times
from rota._files.times import Timeline, parse_seconds
from rota._model.units import parse_duration, parse_memory
from rota._sizing import units
from rota._sizing.design.growth import parse_growth
from rota._sizing.pilot.nccl_file import parse_nccl_output
from rota._sizing.pilot.steps import parse_step
from rota._slurm.script import read_header
from rota._workloads.values import parse_hours
from tests.support.input_files import DOCUMENTS, TABLES
from tests.support.pilots import nccl_output, topo_output

SLOW = 2.0  # seconds of CPU for one small input

_TOKEN = re.compile(r"[0-9]+|[^\W\d]+|.", re.DOTALL)
_NUMBERS = ("0", "-1", "00", "1.5", "1e9", "1e-9", "1e999", "999999999", "9" * 30, "9" * 5000, "nan", "inf", "²", "٣")
_PIECES = (
    *_NUMBERS,
    *",;|\t\n \"'[]{}()-:=./\\%#&*!+~$@",
    *("", "null", "[]", "{}", "..", "é", "\u00a0", "\u202e", "\x1b", "&a ", "*a", "<<: ", "- ", '"\\ud800"', '"\\0"'),
    *("0001-01-01", "9999-12-31T23:59:59", "2026-02-30", "03/04/2026", "+99:99", "1,234", "Unknown", "x" * 300),
)

SACCT = """\
JobID|User|Account|Submit|Start|End|Elapsed|Timelimit|State|NNodes|AllocTRES
1|ann|vision|2026-03-04T09:00:00|2026-03-04T09:05:00|2026-03-04T10:05:00|01:00:00|1-00:00:00|COMPLETED|1|cpu=8,gres/gpu=2,mem=64G,node=1
1.batch|||2026-03-04T09:05:00|2026-03-04T09:05:00|2026-03-04T10:05:00|01:00:00||COMPLETED|1|cpu=8
2_3|bo|speech|2026-03-04T09:30:00|2026-03-04T11:00:00|Unknown|00:10:00|UNLIMITED|RUNNING|2|gres/gpu:a100=16,node=2
"""
SACCT_JSON = """\
{"jobs": [{"job_id": 1, "user": "ann", "account": "vision", "allocation_nodes": 1, "state": {"current": ["COMPLETED"]},
"time": {"submission": 1772614800, "start": 1772615100, "end": 1772618700, "elapsed": 3600,
"limit": {"set": true, "infinite": false, "number": 90}}, "array": {"job_id": 0, "task_id": null},
"tres": {"allocated": [{"type": "gres", "name": "gpu", "count": 2}, {"type": "mem", "name": "", "count": 4096}]}}]}
"""
SWF = "; UnixStartTime: 1772614800\n; MaxProcs: 64\n1 0 5 60 8 -1 -1 8 900 -1 1 3 2 -1 1 -1 -1 -1\n"
JOB_TABLE = "job_id,user,team,submit_time,start_time,end_time,gpus\n1,ann,vision,0,60,3600,8\n2,bo,speech,30,90,900,1\n"
DUMP = (
    "Cluster - 'lab':Fairshare=1\nParent - 'root'\nAccount - 'a':Fairshare=60\nParent - 'a'\nUser - 'ann':Fairshare=2\n"
)
SSHARE = "Account|User|RawShares\nroot||\n a||60\n  a|ann|1\n b||parent\n"
SLURM_CONF = "NodeName=DEFAULT CPUs=64 RealMemory=512000\nNodeName=g[01-04] Gres=gpu:a100:8 Sockets=2 # new\n"
TREE = "SwitchName=s1 Nodes=g[01-02]\nSwitchName=s2 Nodes=g[03-04]\nSwitchName=top Switches=s[1-2]\n"
BLOCKS = "BlockName=b1 Nodes=g[01-02]\nBlockName=b2 Nodes=g[03-04]\nBlockSizes=2,4\n"
FAULT_LOG = "node,start,end,state\ng01,60,900,down\ng02,0,30,drain\n"
SCRIPT = "#!/bin/bash\n#SBATCH -N 2 --gres=gpu:a100:8\n#SBATCH --time=1-12:00 -J 'a b' # note\nsrun true\n"


@dataclass(frozen=True)
class Target:
    name: str
    sample: str
    read: Callable[[Path, str], object]  # gets an empty folder for its files


@dataclass(frozen=True)
class Finding:
    target: str
    text: str
    cause: str


def _parser(name, parse, sample):
    return Target(name, sample, lambda _, text: parse(text))


def _import(kind, folder, text, before=()):
    shutil.rmtree(folder / "out", ignore_errors=True)
    for each, content in (*before, (kind, text)):
        (folder / each).write_text(content, encoding="utf-8")
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            app_for("import")(["import", each, str(folder / each), "--out", str(folder / "out")], standalone_mode=False)


def _parse_moment(text):
    return Timeline().parse(Notation(";", tuple).to_plain(text))


_NODES = (("nodes", SLURM_CONF),)
TARGETS = [
    *(Target(kind.name, kind.sample, kind.read) for kind in TABLES + DOCUMENTS),
    _parser("duration", parse_duration, "1d 2.5h30m"),
    _parser("seconds", parse_seconds, "2 days, 01:30:00"),
    _parser("date", _parse_moment, "4 Mar 2026, 3:30:15 PM +01:00"),
    _parser("memory", parse_memory, "1.5 GiB"),
    _parser("fraction", parse_fraction, "12.5%"),
    _parser("bandwidth", units.parse_adapters, "8x400 Gb/s both ways"),
    _parser("size", units.parse_bytes, "1.5e3 GiB"),
    _parser("count", units.parse_amount, "1,500,000 k"),
    _parser("ratio", units.parse_oversubscription, "3:1"),
    _parser("growth", parse_growth, "50%"),
    _parser("share", parse_amount, "500h"),
    _parser("hours", parse_hours, "9-18"),
    _parser("step", parse_step, "16=240ms@512"),
    _parser("hosts", expand_hosts, "r[1-4]n[01-08,12],login"),
    _parser("slice-times", parse_slice_times, "1=40m 2=22m 7=540"),
    _parser("roles", parse_roles, "trainer gpus=64 pack=rack; rollout gpus=12 nodes=12"),
    _parser("range", partial(parse_axis, "x"), "0.5..10..0.25"),
    _parser("template", lambda text: Template(text, ["a"]).fill(["x y"]), 'echo "{a}" $(({a}+1)) {{a}} <<E\n{a}\nE'),
    _parser("array", parse_array, "0-15:4,20%2"),
    _parser("dependency", parse_dependency, "afterok:12:13_4,afterany:15"),
    _parser("links", partial(parse_link_matrix, path=Path("topo")), topo_output(4, "NV12", 2)),
    _parser("nccl", partial(parse_nccl_output, source="log"), nccl_output(2, 1, 200, sizes=[1 << 20, 1 << 30])),
    _parser("sbatch", partial(read_header, name="script"), SCRIPT),
    Target("sacct", SACCT, partial(_import, "sacct")),
    Target("sacct-json", SACCT_JSON, partial(_import, "sacct")),
    Target("swf", SWF, partial(_import, "swf")),
    Target("job-table", JOB_TABLE, partial(_import, "csv")),
    Target("sacctmgr", DUMP, partial(_import, "budgets")),
    Target("sshare", SSHARE, partial(_import, "budgets")),
    Target("slurm.conf", SLURM_CONF, partial(_import, "nodes")),
    Target("tree", TREE, partial(_import, "topology", before=_NODES)),
    Target("blocks", BLOCKS, partial(_import, "topology", before=_NODES)),
    Target("fault-log", FAULT_LOG, partial(_import, "faults", before=(*_NODES, ("csv", JOB_TABLE)))),
]


def spoiled(sample, chance):
    """A few changes at most, as more would be refused at the first check."""
    tokens = _TOKEN.findall(sample)
    for _ in range(chance.choice((1, 1, 2, 3))):
        at, other = chance.randrange(len(tokens)), chance.randrange(len(tokens))
        match chance.randrange(7):
            case 0 | 1:
                numbers = [place for place, token in enumerate(tokens) if token.isdigit()]
                tokens[chance.choice(numbers or [at])] = chance.choice(_NUMBERS)
            case 2:
                tokens[at] = chance.choice(_PIECES)
            case 3:
                tokens.insert(at, chance.choice(_PIECES))
            case 4:
                tokens[at] = tokens[other]
            case 5:
                tokens[at : at + chance.choice((1, 3, 10, len(tokens)))] = [""]
            case 6:
                tokens[at:at] = tokens[other : other + chance.choice((1, 3, 10))] * chance.choice((1, 1, 300))
    return "".join(tokens)


def try_once(target, folder, text):
    began = time.process_time()
    try:
        with contextlib.suppress(InputError), warnings.catch_warnings(action="ignore", category=InputWarning):
            target.read(folder, text)
    except Exception as error:
        place = [frame for frame in traceback.extract_tb(error.__traceback__) if "/rota/" in frame.filename][-1:]
        where = "".join(f" at {Path(frame.filename).name}:{frame.lineno}" for frame in place)
        return Finding(target.name, text, f"{type(error).__name__}{where}")
    return Finding(target.name, text, "slow") if time.process_time() - began > SLOW else None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", metavar="NAME", choices=[target.name for target in TARGETS])
    options = parser.parse_args()
    targets = [target for target in TARGETS if not options.only or target.name in options.only]
    tries, findings = 0, {}
    for target in targets:
        chance = random.Random(f"{options.seed} {target.name}")
        with tempfile.TemporaryDirectory() as folder:
            target.read(Path(folder), target.sample)
            end = time.process_time() + options.seconds / len(targets)
            while time.process_time() < end:
                tries += 1
                if found := try_once(target, Path(folder), spoiled(target.sample, chance)):
                    findings.setdefault((found.target, found.cause), []).append(found.text)
    for (name, cause), texts in findings.items():
        print(f"{name}: {cause}, {len(texts)} times, as for {min(texts, key=len)!r}")
    print(f"{tries:,} inputs to {len(targets)} targets: {len(findings)} findings.")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main())
