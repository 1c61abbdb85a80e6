"""A scenario's folder that a site's files are imported into, through the commands' own functions."""

import inspect
import io
import json
from contextlib import redirect_stdout

from rota._cli.importing import jobs as import_jobs
from rota._cli.importing import site as import_site
from rota._files.cluster_file import read_cluster


class Site:
    def __init__(self, home):
        self.home, self.folder = home, home / "imported"

    def add(self, kind, source, **flags):
        """Import a file, or text. Gives what the command prints with --json."""
        if isinstance(source, str):
            (self.home / f"{kind}.txt").write_text(source)
            source = self.home / f"{kind}.txt"
        command = getattr(import_site, kind, None) or getattr(import_jobs, kind)
        given = inspect.signature(command).bind(file=source, out=self.folder, as_json=True, **flags)
        given.apply_defaults()
        with redirect_stdout(io.StringIO()) as printed:
            command(**given.arguments)
        return json.loads(printed.getvalue())

    @property
    def cluster(self):
        return read_cluster(self.folder / "cluster.yaml", nodes_optional=True)

    def rows(self, name):
        return (self.folder / name).read_text().splitlines()[1:]


def skipped(findings):
    """The names given as examples of what was skipped."""
    return [example["name"] for entry in findings["skipped"] for example in entry["examples"]]


def sacct(*jobs):
    """Each job is an account, GPUs, and the hours of 2 March 2026 at which it came, started and ended."""
    lines = ["JobID|User|Account|State|Submit|Start|End|TimelimitRaw|NNodes|AllocTRES"]
    for number, (account, gpus, *hours) in enumerate(jobs, 1):
        times = "|".join(f"2026-03-02T{hour:02}:00:00" for hour in hours)
        lines.append(f"{number}|u|{account}|COMPLETED|{times}|1440|{-(-gpus // 8)}|gres/gpu={gpus}")
    return "\n".join(lines) + "\n"
