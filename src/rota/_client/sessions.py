"""The client that signs a browser in."""

from rota._api.sessions import Pass
from rota._client.jobs import JobCalls


class SessionsClient(JobCalls):
    def sign_in_link(self, page: str) -> str:
        """The code is in the fragment, which a browser sends to no server or proxy."""
        code = self._post(Pass, "/sessions/code")
        return f"{self._connection.target().url.rstrip('/')}/#{page}?code={code.secret}"
