"""Every option of sbatch, and what becomes of it. docs/reference/sbatch.md has the same lists."""

from collections.abc import Sequence
from dataclasses import dataclass

from rota._errors import InputError
from rota._executors.steps.arguments import Syntax, UsageError, long_name

_HEEDED = """
    A,account= a,array= D,chdir= C,constraint= cpus-per-gpu= c,cpus-per-task= d,dependency= m,distribution= e,error=
    x,exclude= exclusive? export= gpu-bind= G,gpus= gpus-per-node= gpus-per-task= gres= H,hold i,input= J,job-name=
    mem= mem-per-cpu= mem-per-gpu= mincpus= nice? no-requeue w,nodelist= N,nodes= n,ntasks= ntasks-per-gpu=
    ntasks-per-node= tasks-per-node= open-mode= o,output= requeue? segment= signal= switches= t,time= tres-per-task=
    wait-all-nodes=
"""
_IGNORED = {
    "p,partition= M,clusters= cluster-constraint=": "Rota has one pool of nodes. --gpu-type chooses among them",
    "q,qos= priority= reservation=": "a project's budget decides when its jobs start",
    "mail-type= mail-user=": "`rota run --notify end` tells you of a job's end",
    "comment= wckey= extra= mcs-label=": "`rota run --label` labels a job",
    "B,extra-node-info= cores-per-socket= sockets-per-node= threads-per-core= ntasks-per-core= ntasks-per-socket= "
    "hint= mem-bind= S,core-spec= thread-spec= gres-flags= tres-bind=": "Rota keeps a job on the cores near its GPUs",
    "cpu-freq= gpu-freq= power= network= resv-ports? reboot delay-boot= propagate?": "Rota leaves a node as it is set",
    "contiguous spread-job use-min-nodes prefer= batch= consolidate-segments spread-segments": (
        "`rota run --pack` and --spread steer where a job goes"
    ),
    "O,overcommit s,oversubscribe": "Rota gives no GPU or CPU to two jobs",
    "acctg-freq= profile=": "Rota samples every job's GPUs",
    "time-min=": "the job gets its whole time limit",
    "tmp=": "$TMPDIR is on the node's own disk, with no quota",
    "k,no-kill? oom-kill-step? kill-on-invalid-dep=": "Rota has its own rules for failures",
    "get-user-env? ignore-pbs stepmgr": "it steers a part of Slurm that Rota does not have",
    "parsable Q,quiet v,verbose W,wait h,help usage V,version": "it belongs on the command line of sbatch",
}
_REFUSED = {
    "b,begin=": "Rota starts no job by the clock. Submit it with --hold, and run `rota release` at that time",
    "deadline=": "Rota drops no job for being late. Leave it out, and cancel the job if it is",
    "L,licenses= resources=": "Rota counts no licences. Make the jobs an array with a limit, like --array=0-99%4",
    "bb= bbf=": "Rota has no burst buffers. Have the script copy its files to $TMPDIR",
    "container= container-id= container-image= container-mounts= container-name= container-workdir=": (
        "Rota runs containers in its own way. Use `rota run --image`"
    ),
    "gpus-per-socket=": "Rota does not count sockets. Use --gpus-per-node",
    "F,nodefile=": "Rota reads no file of nodes. Use --nodelist",
    "export-file=": "Rota reads no file of variables. Use --export, or have the script read the file",
    "uid= gid=": "a job runs as whoever submits it. Submit it as that user",
    "test-only": "the job would run. Use `rota run --dry-run`",
    "wrap=": "the script is the job's command. Put the command in it",
}

HEEDED = frozenset(map(long_name, _HEEDED.split()))
WHY_IGNORED = {long_name(each): why for spellings, why in _IGNORED.items() for each in spellings.split()}
WHY_REFUSED = {long_name(each): why for spellings, why in _REFUSED.items() for each in spellings.split()}
_SYNTAX = Syntax(" ".join([_HEEDED, *_IGNORED, *_REFUSED]).split())


@dataclass(frozen=True, slots=True)
class Setting:
    name: str  # the long one, without dashes
    value: str | None
    where: str = ""  # a file and line, or a variable; empty on the command line

    def __str__(self) -> str:
        return f"{self.where}: --{self.name}" if self.where else f"--{self.name}"


def parse_command_line(words: Sequence[str], where: str = "") -> tuple[list[Setting], list[str]]:
    """The leading options, and the words after them."""
    try:
        found, rest = _SYNTAX.parse(words)
    except UsageError as error:
        raise InputError(f"{where}: {error}" if where else str(error)) from None
    return [Setting(name, value, where) for name, value in found], rest
