"""The `limits` part of a cluster file: how much one user may ask of the server. See docs/reference/api.md."""

from dataclasses import dataclass

from rota._model.settings import Count


@dataclass(frozen=True, slots=True)
class LimitSettings:
    request_rate: Count = 100  # plain requests a second; a dear one counts as several
    request_burst: Count = 3000
    open_requests: Count = 200  # of those that wait for news, and again of the others
    unfinished_jobs: Count = 50_000
