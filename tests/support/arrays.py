"""Short ways to make and read arrays over a `Control`."""

from rota._server.jobs.lookups import find_array


def submit_array(control, indexes, **fields):
    return control.job(control.submit(array=indexes, **fields)).array.id


def states(control, array):
    """A letter for each task: held, queued, running, stopping, completed, failed, or x for cancelled."""
    tasks = find_array(control.store, array).tasks
    return "".join("x" if task.state == "cancelled" else task.state[0] for task in tasks)


def restart(control):
    control.crash()
    control.start()
