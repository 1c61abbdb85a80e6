"""`rota why`."""

from rota._api.arrays import JobArray
from rota._cli.common import AsJson, JobId, connect
from rota._cli.jobs import arrays, views
from rota._cli.terminal import note, print_json


def why(name: JobId, as_json: AsJson = False) -> None:
    """Say why a job waits or was stopped, when it will start, and what would start it sooner."""
    with connect() as client:
        found = arrays.find(client, name)
        job_id = found.id
        if isinstance(found, JobArray):
            task = arrays.next_to_start(found)
            note(f"{arrays.tally(found)} This is about its task {found.id}_{task.index}.")
            job_id = task.id
        explanation = client.why(job_id)
    if as_json:
        print_json(explanation)
    else:
        views.print_explanation(explanation)
