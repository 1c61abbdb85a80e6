"""The client for an operator's questions about notices."""

from rota._api.notices import NoticeStatus, Trial, TrialList, TrialRequest
from rota._client.calls import Calls


class NoticesClient(Calls):
    def notices(self) -> NoticeStatus:
        return self._get(NoticeStatus, "/notices")

    def try_notices(self, user: str | None) -> list[Trial]:
        return list(self._post(TrialList, "/notices/test", TrialRequest(user)).trials)
