"""A request as it is kept, so that a job like it can be submitted again."""

from dataclasses import dataclass, replace

from rota._api.request import JobRequest

CLEAN_VARIABLES = ("HOME", "LANG", "LOGNAME", "PATH", "TZ", "USER")  # all that a clean environment has


@dataclass(frozen=True, slots=True)
class KeptRequest:
    request: JobRequest  # its variables have their names, and empty values
    clean_env: bool

    @classmethod
    def of(cls, request: JobRequest) -> "KeptRequest":
        roles = [replace(role, env=dict.fromkeys(role.env, "")) for role in request.roles]
        kept = replace(request, env=dict.fromkeys(request.env, ""), inherited_env={}, roles=roles)
        return cls(kept, clean_env=set(request.inherited_env) <= set(CLEAN_VARIABLES))
