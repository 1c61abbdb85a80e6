"""`rota wait`."""

import typer

from rota._api.arrays import JobArray
from rota._cli.common import AsJson, JobId, connect
from rota._cli.jobs import arrays
from rota._cli.jobs.follow import attached, note_verdict
from rota._cli.terminal import print_json


def wait(name: JobId, as_json: AsJson = False) -> None:
    """Wait for a job or a whole array to end, and exit as it did."""
    with connect() as client:
        with attached(name):
            found = arrays.find(client, name)
            found = client.wait_array(found.id) if isinstance(found, JobArray) else client.wait(found.id)
        if isinstance(found, JobArray):
            status = arrays.conclude(client, found)
        else:
            note_verdict(found)
            status = found.exit_code or 0
    if as_json:
        print_json(found)
    raise typer.Exit(status)
