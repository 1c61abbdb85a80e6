"""`rota show`."""

from rota._api.arrays import JobArray
from rota._cli.common import AsJson, JobId, connect
from rota._cli.jobs import arrays, failure_views, views
from rota._cli.terminal import print_json


def show(name: JobId, as_json: AsJson = False) -> None:
    """Show a job, its terms and each of its attempts; or an array, and how its tasks stand."""
    with connect() as client:
        found = arrays.find(client, name)
        if as_json:
            print_json(found)
        elif isinstance(found, JobArray):
            arrays.print_array(client, found)
        else:
            views.print_job(found)
            failure_views.print_last_lines(client, found)
