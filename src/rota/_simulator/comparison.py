"""One scenario under several policies and settings, each in a process of its own."""

import gc
import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from rota._errors import InputError, RotaError
from rota._files.scenario import read_scenario
from rota._model.scenario import Scenario
from rota._scheduler.policies import check_policy
from rota._simulator.summary import Summary, summarise
from rota._simulator.trial import Trial

_MOST_VARIANTS = 200


@dataclass(frozen=True, slots=True)
class Variant:
    policy: str
    varied: dict[str, str]  # values by key
    overrides: tuple[str, ...]  # those that all variants share, then its own
    scenario: Scenario

    @property
    def label(self) -> str:
        return ", ".join([f"policy {self.policy}", *(f"{key}={value}" for key, value in self.varied.items())])


def plan_variants(
    folder: Path, policies: Sequence[str], sweeps: Sequence[str], overrides: Sequence[str] = ()
) -> list[Variant]:
    """Each policy with each combination of the swept values. Raises InputError unless all of them can run."""
    policies = list(dict.fromkeys(policies))
    for policy in policies:
        check_policy(policy)
    values_by_key = _parse_sweeps(sweeps, overrides)
    if (count := len(policies) * prod(map(len, values_by_key.values()))) > _MOST_VARIANTS:
        raise InputError(f"That makes {count:,} variants, and the most is {_MOST_VARIANTS}. Vary fewer values at once.")
    variants: list[Variant] = []
    for values in product(*values_by_key.values()):
        varied = dict(zip(values_by_key, values, strict=True))
        own = [f"{key}={value}" for key, value in varied.items()]
        scenario = _read_variant(folder, overrides, own)
        if variants:
            scenario = replace(scenario, jobs=variants[0].scenario.jobs)  # no setting changes them: keep one copy
        variants += [_checked(Variant(policy, varied, (*overrides, *own), scenario)) for policy in policies]
    return sorted(variants, key=lambda variant: policies.index(variant.policy))


def _parse_sweeps(sweeps: Sequence[str], overrides: Sequence[str]) -> dict[str, list[str]]:
    fixed = {override.partition("=")[0].strip() for override in overrides}
    values_by_key: dict[str, list[str]] = {}
    for sweep in sweeps:
        key, _, text = (part.strip() for part in sweep.partition("="))
        values = [value.strip() for value in text.split(",")]
        if not key or not all(values):
            raise InputError(f"--vary {sweep}: a key and its values are needed, like policy.lookback=1d,3d,7d.")
        if key in fixed:
            raise InputError(f"--vary {sweep}: {key} is also given with --set. Keep one of them.")
        values_by_key[key] = list(dict.fromkeys([*values_by_key.get(key, []), *values]))
    return values_by_key


def _read_variant(folder: Path, shared: Sequence[str], own: Sequence[str]) -> Scenario:
    try:
        return read_scenario(folder, [*shared, *own])
    except InputError as error:
        message = str(error)
        for override in own:  # the reader names the flag that a value came from, and knows only --set
            message = message.replace(f"--set {override}", f"--vary {override}")
        raise InputError(message) from None


def _checked(variant: Variant) -> Variant:
    try:
        Trial(variant.scenario, variant.policy)
    except InputError as error:
        raise InputError(f"With {variant.label}:\n{error}") from None
    return variant


def run_variants(
    variants: Sequence[Variant], workers: int, on_progress: Callable[[float], None] | None = None
) -> list[Summary]:
    """Summaries in the order of the variants. However this ends, no worker outlives it."""
    waiting = list(enumerate(variants))[::-1]
    running: dict[Connection, tuple[int, BaseProcess]] = {}
    done = [0.0] * len(variants)
    summaries: dict[int, Summary] = {}
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                _start(*waiting.pop(), running)
            ready = wait(running)
            for pipe in [pipe for pipe in running if pipe in ready]:
                index, process = running[pipe]
                message = _receive(pipe, process, variants[index])
                if isinstance(message, Summary):
                    summaries[index], done[index] = message, 1.0
                    process.join()
                    pipe.close()
                    del running[pipe]
                else:
                    done[index] = message
            if on_progress:
                on_progress(sum(done) / len(done))
    finally:
        for pipe, (_, process) in running.items():
            process.kill()
            process.join()
            pipe.close()
    return [summaries[index] for index in range(len(variants))]


def _start(index: int, variant: Variant, running: dict[Connection, tuple[int, BaseProcess]]) -> None:
    context = multiprocessing.get_context("fork")  # a worker inherits its scenario, with nothing to copy
    receiver, sender = context.Pipe(duplex=False)
    # Ctrl-C reaches the whole process group. Workers keep it blocked, and are ended by their parent.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        process = context.Process(target=_work, args=(variant, sender, [receiver, *running]))
        process.start()
        running[receiver] = index, process
    finally:
        sender.close()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _work(variant: Variant, pipe: Connection, inherited: Sequence[Connection]) -> None:
    # With the parent as the pipe's only reader, the first report after its death ends this process too.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for receiver in inherited:
        receiver.close()
    gc.disable()
    trial = Trial(variant.scenario, variant.policy)
    trial.run(pipe.send)
    pipe.send(summarise(trial, variant.overrides))


def _receive(pipe: Connection, process: BaseProcess, variant: Variant) -> float | Summary:
    try:
        message: float | Summary = pipe.recv()
    except EOFError:
        process.join()
        hint = " It may have run out of memory: try fewer --workers." if process.exitcode == -signal.SIGKILL else ""
        raise RotaError(f"The simulation with {variant.label} ended before it was done.{hint}") from None
    return message


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
