"""Who may use a route. Each route names its audience by taking one of these."""

from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from rota._server.intake import Caller


async def _caller(connection: HTTPConnection) -> Caller:
    caller: Caller = connection.scope["user"]
    return caller


Who = Annotated[Caller, Depends(_caller)]  # anyone with a token
Operator = Annotated[Caller, Depends(_caller)]
JobOwner = Annotated[Caller, Depends(_caller)]  # of the path's `job_id`, and nobody else
