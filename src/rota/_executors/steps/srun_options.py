"""Every option of srun inside a job, and what becomes of it. docs/reference/sbatch.md has the same lists."""

from collections.abc import Mapping, Sequence

from rota._executors.steps.arguments import Syntax, UsageError, long_name

Options = dict[str, str]  # by long name; a switch has an empty value

_HEEDED = """
    D,chdir= c,cpus-per-task= m,distribution= e,error= x,exclude= export= gpu-bind= G,gpus= gpus-per-node=
    gpus-per-task= gres= h,help i,input= J,job-name= jobid= K,kill-on-bad-exit? l,label mpi= w,nodelist= N,nodes=
    n,ntasks= ntasks-per-gpu= ntasks-per-node= tasks-per-node= open-mode= o,output= O,overcommit overlap Q,quiet
    r,relative= t,time= u,unbuffered W,wait= exact exclusive?
"""
_REFUSED = {
    "container= container-id= container-image= container-mounts= container-name= container-workdir= container-env= "
    "container-writable no-container-mount-home": "give the whole job an image, with `rota run --image`",
    "pty?": "use `rota exec -t` for a terminal",
    "multi-prog": "have one program choose by $SLURM_PROCID",
    "het-group=": "write a job file with roles",
    "bcast?": "keep the program on storage that the nodes share",
    "prolog= epilog= task-prolog= task-epilog=": "put those commands in the script, or in the task",
    "d,dependency= b,begin= I,immediate? test-only": "order the steps in the script",
    "F,nodefile=": "use --nodelist",
    "signal=": "put it in a #SBATCH line",
    "uid= gid=": "submit the job as that user",
}
# They bind, or ask for part of what the job already has.
_IGNORED = """
    A,account= accel-bind= acctg-freq= B,extra-node-info= C,constraint= comment= contiguous cores-per-socket= cpu-bind=
    cpu_bind= cpu-freq= cpus-per-gpu= X,disable-status E,preserve-env gpu-freq= gres-flags= hint= k,no-kill? mem=
    mem-bind= mem-per-cpu= mem-per-gpu= mincpus= network= ntasks-per-core= ntasks-per-socket= s,oversubscribe
    p,partition= profile= propagate? q,qos= quit-on-interrupt reservation= resv-ports? slurmd-debug= sockets-per-node=
    threads-per-core= tres-bind= v,verbose wckey= whole
"""

HEEDED = frozenset(map(long_name, _HEEDED.split()))
IGNORED = frozenset(map(long_name, _IGNORED.split()))
INSTEAD = {long_name(each): advice for spellings, advice in _REFUSED.items() for each in spellings.split()}
_SYNTAX = Syntax(" ".join([_HEEDED, _IGNORED, *_REFUSED]).split())
_OPTION_BY_VARIABLE = {
    "SLURM_DISTRIBUTION": "distribution",
    "SLURM_GPU_BIND": "gpu-bind",
    "SLURM_KILL_BAD_EXIT": "kill-on-bad-exit",
    "SLURM_LABELIO": "label",
    "SLURM_OPEN_MODE": "open-mode",
    "SLURM_OVERLAP": "overlap",
    "SLURM_UNBUFFEREDIO": "unbuffered",
    "SLURM_CPUS_PER_TASK": "cpus-per-task",
    "SRUN_CPUS_PER_TASK": "cpus-per-task",
}


def parse(words: Sequence[str], environment: Mapping[str, str]) -> tuple[Options, list[str]]:
    """The options, with those that variables imply, and the command."""
    found, command = _SYNTAX.parse(words)
    options = {option: environment[name] for name, option in _OPTION_BY_VARIABLE.items() if environment.get(name)}
    for name, value in found:
        if name in INSTEAD:
            raise UsageError(f"Rota's srun has no --{name}: {INSTEAD[name]}.")
        options["ntasks-per-node" if name == "tasks-per-node" else name] = value or ""
    if options.get("mpi", "none") != "none":
        raise UsageError(
            "Rota's srun has no PMI, so each task of an MPI program would think itself alone. "
            "If the program does not use MPI, leave out --mpi."
        )
    if options.get("jobid") not in (None, environment.get("SLURM_JOB_ID")):
        raise UsageError("Rota's srun starts tasks only in its own job. Use `rota exec` for another.")
    if not command and "help" not in options:
        raise UsageError("There is no command to run.")
    return options, command
