"""The public client."""

from rota._client.budgets import BudgetCalls
from rota._client.cluster import ClusterCalls
from rota._client.jobs import JobCalls


class Client(JobCalls, BudgetCalls, ClusterCalls):
    """Talks to a Rota server. Close it when done, or use it in a `with` block.

    The server is `url`, else ROTA_URL, else that of `rota login` or the one running in `home` (ROTA_HOME, or
    ~/.rota), else the one that /etc/rota/url names. Standbys follow after commas. The token is `token`, else
    ROTA_TOKEN, else the one that `home` has for that server.

    `wait`, `watch` and `logs(follow=True)` carry on through a restart of the server, however long it takes.
    `on_outage` is called once each time that they lose it.
    """
