"""Attempts on one machine that a restored database does not know to be running, and whose GPUs it would give out."""

import os
import select
from collections.abc import Callable, Container
from pathlib import Path

from rota._executors.folders import AttemptFolder, attempts_in
from rota._supervisor import control
from rota._supervisor.records import StopCause


def stop_strays(root: Path, known: Container[tuple[int, int]], on_found: Callable[[list[int]], None]) -> None:
    """Stop them as a shutdown would, with their signal and grace, and return once they have gone."""
    job_by_descriptor = {
        descriptor: job
        for job, attempt in attempts_in(root)
        if (job, attempt) not in known
        for run in AttemptFolder(root, job, attempt).runs().values()
        if (descriptor := control.connect(run)) is not None
    }
    for descriptor in job_by_descriptor:
        control.send(descriptor, StopCause.INTERRUPTED)
    if job_by_descriptor:
        on_found(sorted(set(job_by_descriptor.values())))
    for descriptor in job_by_descriptor:
        gone = select.poll()
        gone.register(descriptor, select.POLLERR)
        gone.poll()
        os.close(descriptor)
