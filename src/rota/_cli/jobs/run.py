"""`rota run`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from rota._api.arrays import checked_array
from rota._api.dependencies import checked_dependency
from rota._api.notices import split_words
from rota._api.request import JobRequest, check_request, stop_signal_name, with_changes
from rota._api.selection import parse_label
from rota._cli import wording
from rota._cli.common import connect, parsed
from rota._cli.jobs import arrays, code_views, views
from rota._cli.jobs.batch_scripts import script_request
from rota._cli.jobs.follow import attached, follow
from rota._cli.options import number, option, switch
from rota._cli.server.personal import ensure_personal_server, would_start_personal_server
from rota._cli.terminal import note, print_json
from rota._errors import InputError
from rota._home import Home
from rota._model.units import parse_duration, parse_memory


class RunCommand(TyperCommand):
    """Flags after a command belong to that command. Flags after a job file are Rota's."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.allow_interspersed_args = False
        values, _, _ = self.make_parser(ctx).parse_args(list(args))
        ctx.allow_interspersed_args = _names_job_file(values.get("command") or ())
        return super().parse_args(ctx, args)


def run(
    ctx: typer.Context,
    command: Annotated[list[str] | None, typer.Argument(metavar="JOB.yaml | SCRIPT | -- COMMAND", hidden=True)] = None,
    project: Annotated[str | None, option("PATH", "The project that pays. Default: ROTA_PROJECT.")] = None,
    gpus: Annotated[int | None, number("GPUs in all. Default: 1 for each node, if there are any.")] = None,
    nodes: Annotated[int | None, number("Nodes. Default: the fewest that hold the GPUs.")] = None,
    gpu_type: Annotated[str | None, option("TYPE", "Only this type of GPU, such as H100.")] = None,
    slices: Annotated[int | None, number("Part of one GPU: a MIG instance of this many slices.")] = None,
    gpu_memory: Annotated[str | None, option("SIZE", "The smallest MIG instance with this much, like 20G.")] = None,
    slice_times: Annotated[
        str | None, option("N=TIME,...", "Its time at each MIG size, like 1=40m,2=22m. Rota chooses.")
    ] = None,
    cpus: Annotated[int | None, number("CPUs on each node, set aside and enforced.")] = None,
    memory: Annotated[str | None, option("SIZE", "Memory on each node, such as 64G; likewise.")] = None,
    pack: Annotated[list[str] | None, option("LEVEL", "Keep its nodes in one domain, such as a rack.")] = None,
    group: Annotated[int | None, number("Pack or spread each group of this many nodes, not all of them.")] = None,
    prefer_pack: Annotated[list[str] | None, option("LEVEL", "Like --pack, but only if it can be had.")] = None,
    spread: Annotated[str | None, option("LEVEL", "Put each node, or group, in a different domain.")] = None,
    prefer_spread: Annotated[str | None, option("LEVEL", "Like --spread, but only if it can be had.")] = None,
    prefer_wait: Annotated[str | None, option("TIME", "How long to hold out for what it prefers.")] = None,
    spares: Annotated[int | None, number("Nodes kept beside each group against failures, and charged.")] = None,
    restart_member: Annotated[bool, switch("If a node fails, restart only its ranks.", "--restart-member")] = False,
    min_runtime: Annotated[
        str | None, option("TIME", "How long each attempt is safe from preemption. Usually 1h by default.")
    ] = None,
    free: Annotated[bool, switch("Never charged, and never safe: --min-runtime 0.", "--free")] = False,
    no_resume: Annotated[bool, switch("If it is preempted, do not run it again.", "--no-resume")] = False,
    time_limit: Annotated[str | None, option("TIME", "Stop it after running this long in all.")] = None,
    priority: Annotated[int | None, number("Higher goes first, within the project only.")] = None,
    after: Annotated[list[str] | None, option("ID,...", "Wait for these jobs to succeed.")] = None,
    after_any: Annotated[list[str] | None, option("ID,...", "Wait for these jobs to end in any way.")] = None,
    dependency: Annotated[
        str | None, option("KIND:ID,...", "As in Slurm: after, afterany, afterok, afternotok, aftercorr, singleton.")
    ] = None,
    array: Annotated[
        str | None, option("INDEXES", "One task for each index, like 0-99; 0-99%10 runs 10 at once.")
    ] = None,
    signal: Annotated[str | None, option("NAME", "Tells it to checkpoint and exit. Default: SIGTERM.")] = None,
    grace: Annotated[str | None, option("TIME", "From that signal to SIGKILL. Usually 5m by default.")] = None,
    env: Annotated[
        list[str] | None, option("NAME[=VALUE]", "Set a variable, or pass on this shell's.", "--env", "-e")
    ] = None,
    clean_env: Annotated[bool, switch("Do not inherit this shell's variables.", "--clean-env")] = False,
    image: Annotated[str | None, option("IMAGE", "Run it in this container image.")] = None,
    ray: Annotated[bool, switch("Give it a Ray cluster of its own, over its nodes.", "--ray")] = False,
    retries: Annotated[int | None, number("If it fails, run it again up to this many times.")] = None,
    stall_timeout: Annotated[str | None, option("TIME", "Retry it after this long with no sign of life.")] = None,
    checkpoint_file: Annotated[str | None, option("PATH", "Where it checkpoints, so Rota can see that.")] = None,
    snapshot: Annotated[bool, switch("Run a frozen copy of this checkout.", "--snapshot")] = False,
    secret: Annotated[list[str] | None, option("NAME", "Give it a secret of yours, as a variable.")] = None,
    exclude: Annotated[list[str] | None, option("NODE,...", "Keep it off these nodes.")] = None,
    hold: Annotated[bool, switch("Keep it waiting until `rota release`.", "--hold")] = False,
    name: Annotated[str | None, option("TEXT", "What lists call it. Default: its script or program.")] = None,
    label: Annotated[list[str] | None, option("KEY=VALUE", "Label it, to list or cancel it by.")] = None,
    notify: Annotated[list[str] | None, option("WHEN,...", "Tell you of its end, fail or stall.")] = None,
    detach: Annotated[bool, switch("Print the job's id and return at once.", "--detach", "-d")] = False,
    dry_run: Annotated[bool, switch("Submit nothing; say when it would start, and why.", "--dry-run")] = False,
    as_json: Annotated[bool, switch("With --detach or --dry-run, print JSON.", "--json")] = False,
) -> None:
    """Run a job, show its output, and exit as it does.

    The job starts in this folder, with this shell's variables. Ctrl-C detaches, and cancels nothing. If no
    server is running or named, a personal one is started. Flags override a job file, or the #SBATCH
    lines of a Slurm script.

    \b
      rota run -- python train.py
      rota run --slices 2 -- python tune.py
      rota run --gpus 16 --min-runtime 4h --detach -- torchrun train.py
      rota run --nodes 128 --gpus 512 --pack rack --group 16 -- torchrun train.py
      rota run --array 0-99%10 -- sh -c 'python tune.py --seed $ROTA_ARRAY_INDEX'
      rota run job.yaml --gpus 4
      rota run --nodes 4 train.sbatch
    """
    flags: dict[str, Any] = {
        "name": name,
        "notify": split_words(notify) or None,
        "project": project,
        "gpus": gpus,
        "nodes": nodes,
        "gpu_type": gpu_type,
        "slices": slices,
        "gpu_memory": parsed("--gpu-memory", gpu_memory, parse_memory),
        "slice_times": parsed("--slice-times", slice_times, _parse_slice_times),
        "cpus": cpus,
        "memory": parsed("--memory", memory, parse_memory),
        "pack": pack or None,
        "group": group,
        "prefer_pack": prefer_pack or None,
        "spread": spread,
        "prefer_spread": prefer_spread,
        "prefer_wait": parsed("--prefer-wait", prefer_wait, parse_duration),
        "spares": spares,
        "restart_member": restart_member or None,
        "image": image,
        "ray": ray or None,
        "retries": retries,
        "stall_timeout": parsed("--stall-timeout", stall_timeout, parse_duration),
        "checkpoint_file": checkpoint_file,
        "snapshot": snapshot or None,
        "secrets": secret or None,
        "exclude": exclude or None,
        "hold": hold or None,
        "min_runtime": protection_asked(min_runtime, free),
        "resumable": False if no_resume else None,
        "time_limit": parsed("--time-limit", time_limit, parse_duration),
        "priority": priority,
        "after": parsed("--after", ",".join(after) if after else None, _parse_ids),
        "after_any": parsed("--after-any", ",".join(after_any) if after_any else None, _parse_ids),
        "dependency": parsed("--dependency", dependency, checked_dependency),
        "array": parsed("--array", array, checked_array),
        "signal": parsed("--signal", signal, stop_signal_name),
        "grace": parsed("--grace", grace, parse_duration),
    }
    earlier = ctx.obj  # the job that `rota resubmit` starts from
    base, file_wants_clean_env = (earlier.base if earlier else _base_request)(command or [])
    flags["labels"] = {**base.labels, **dict(map(parse_label, label or ()))}
    given = {key: value for key, value in flags.items() if value is not None}
    request = with_changes(base, given | {"env": {**base.env, **dict(map(parse_variable, env or ()))}})
    if earlier:
        request = earlier.completed(request, clean_env or file_wants_clean_env)
    check_request(request)  # so that a mistake starts no server
    if dry_run:
        _dry_run(request, as_json)
    elif as_json and not detach:
        raise InputError("--json goes with --detach or --dry-run. Without them, what is printed is the job's output.")
    else:
        _submit(request, clean_env or file_wants_clean_env, detach, as_json)


def _dry_run(request: JobRequest, as_json: bool) -> None:
    home = Home.locate()
    if would_start_personal_server(home) and not home.database.exists():
        from rota._server.jobs.dry_run import preview

        explanation = preview(request)
        note("No server is running. This is for the personal one that `rota run` would start on this machine.")
    else:
        with connect() as client:
            explanation = client.dry_run(request)
    if as_json:
        print_json(explanation)
    else:
        views.print_explanation(explanation)


def _submit(request: JobRequest, clean_env: bool, detach: bool, as_json: bool) -> None:
    ensure_personal_server()
    with connect() as client:
        job = client.submit(request, clean_env=clean_env)
        task, whole_id = job.array, job.array.id if job.array else job.id
        with attached(whole_id):
            what = f"Array {task.id}: {arrays.size(task.size, task.limit)}, each with" if task else f"Job {job.id}:"
            note(f"{what} {wording.size(job)}, project {job.project}. {wording.contract(job)}")
            if detach and job.reason.kind in ("paused", "on_hold", "dependency_impossible"):  # following would say so
                note(f"Job {job.id} is {job.state}. {job.reason.text}")
            code_views.note_snapshot(job)
            if as_json:
                print_json(client.array(task.id) if task else job)
            elif detach:
                print(whole_id, flush=True)
            elif task:
                raise typer.Exit(arrays.follow_tasks(client, client.array(task.id)))
            else:
                raise typer.Exit(follow(client, job.id).exit_code or 0)


def _base_request(words: list[str]) -> tuple[JobRequest, bool]:
    """The request before flags, and whether it asks for a clean environment."""
    if not words:
        raise InputError("There is nothing to run. Try `rota run -- python train.py` or `rota run job.yaml`.")
    if not _names_job_file(words):
        return script_request(words) or (JobRequest(words), False)
    if len(words) > 1:
        raise InputError(f"{words[0]} is a job file, and holds its own command. Leave out '{words[1]}'.")
    from rota._files.job_file import read_job_file

    job_file = read_job_file(Path(words[0]))
    return job_file.request, job_file.clean_env


def _names_job_file(words: Sequence[str]) -> bool:
    return bool(words) and words[0].lower().endswith((".yaml", ".yml"))


def _parse_ids(text: str) -> list[int]:
    words = [word.strip() for word in text.split(",")]
    for word in words:
        if "_" in word:
            raise InputError("To wait for one task of an array, use --dependency, like afterok:12_3 or afterany:12_3.")
        if not (word.isascii() and word.isdigit() and len(word) < 20):
            raise InputError(f"'{word}' is not a job's id. Write it like 12, or 12,13.")
    return [int(word) for word in words]


def _parse_slice_times(text: str) -> dict[int, float]:
    from rota._files.slice_times import parse_slice_times

    return dict(parse_slice_times(text, parse_duration))


def protection_asked(min_runtime: str | None, free: bool) -> float | None:
    protection = parsed("--min-runtime", min_runtime, parse_duration)
    if free and protection:
        raise InputError("--free means a minimum runtime of 0, so it cannot go with --min-runtime.")
    return 0.0 if free else protection


def parse_variable(text: str) -> tuple[str, str]:
    name, has_value, value = text.partition("=")
    if not has_value and name not in os.environ:
        raise InputError(f"--env: {name} is not set in this shell. Give it a value: --env {name}=VALUE.")
    return name, value if has_value else os.environ[name]
