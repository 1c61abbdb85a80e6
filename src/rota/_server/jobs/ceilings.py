"""The limit on one user's unfinished jobs, which the server holds in memory."""

from rota._api.arrays import parse_array
from rota._api.request import JobRequest
from rota._api.selection import JobFilter
from rota._api.users import User
from rota._errors import InputError, LimitError
from rota._model.jobs import JobState
from rota._model.units import MINUTE, counted
from rota._server.control.controller import Controller

_UNFINISHED = tuple(state for state in JobState if not state.final)
_ASK_AGAIN_AFTER = 5 * MINUTE  # longer than a client waits, as only a person knows whether to
_SETTING = "It is limits.unfinished_jobs in the cluster file."


class JobCeilings:
    """Use it on the control thread. The store is asked only when a user could be near the limit."""

    def __init__(self) -> None:
        self._at_most: dict[str, int] = {}  # by user: their last count, and all that they have sent since

    def check(self, controller: Controller, user: User, request: JobRequest, key: str | None) -> None:
        """Call it before each submission. Raises LimitError, or InputError if no wait would help."""
        if user.operator:
            self._at_most.pop(user.name, None)
            return
        limit, store = controller.setup.cluster.limits.unfinished_jobs, controller.store
        asked = 1 if request.array is None else len(parse_array(request.array).indexes)
        count = self._at_most.get(user.name, limit)
        if count + asked > limit:
            if key is not None and store.job_requested_as(user.name, key):
                return
            count = len(store.all_matching_ids(JobFilter(user=[user.name], state=_UNFINISHED)))
        if asked > limit:
            raise InputError(f"The array has {asked:,} tasks, and the limit is {limit:,} unfinished jobs. {_SETTING}")
        if count + asked > limit:
            raise LimitError(
                f"{user.name} has {counted(count, 'unfinished job')}, and {asked:,} more would pass the limit of "
                f"{limit:,}. {_SETTING} Wait for some to end, or cancel some.",
                _ASK_AGAIN_AFTER,
            )
        self._at_most[user.name] = count + asked
