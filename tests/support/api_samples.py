"""A request that each operation accepts, about things that exist, so that a bad one can differ from it in one place.

Schemathesis loads this, so it imports nothing of Rota: Hypothesis would search all of that source for constants.
"""

import base64
import hashlib
import json
import secrets
import time

import httpx

USER = "bob"  # who manages a, works in a/x, and is no operator
JOB = {"command": ["train"], "project": "a/x", "gpus": 0, "folder": "/work"}
# For the records that only occur within others.
PARTS = {
    "RoleRequest": {"name": "trainer", "gpus": 1},
    "Batch": {"script": "#!/bin/sh\n"},
    "Code": {"root": "/work"},
    "Snapshot": {"digest": hashlib.sha256(b"x").hexdigest(), "size": 1, "files": 1},
    "BudgetEdit": {"path": "a/x", "share": 2},
}

_ARCHIVE = {"size": 1, "offset": 0, "data": base64.b64encode(b"x").decode()}
_COUNTS = ("at", "elapsed", "succeeded", "failed", "replayed", "running", "total", "rate", "cores", "nodes")
_SPARE = {"nodes": ["n3"]}
_ON_WAITING_JOBS = ("hold_job", "release_job", "edit_job", "explain_job")


class Samples:
    """It makes things on the server as they are needed, and again once a request has used them up."""

    def __init__(self, url: str, owner_token: str, user_token: str, config: dict, account: dict) -> None:
        self._owner, self._user = (
            httpx.Client(
                base_url=f"{url}/api/v1",
                headers={"Authorization": f"Bearer {token}"},
                trust_env=False,
                verify=False,
                timeout=60,
            )
            for token in (owner_token, user_token)
        )
        self._config = config
        self._account = account
        self._made: dict[str, dict[str, object]] = {}

    def close(self) -> None:
        self._owner.close()
        self._user.close()

    def places(self, operation: str, names: list[str]) -> dict[str, object]:
        """The parameters of the path."""
        made = self._made.setdefault(operation, {})
        made |= {name: self._make(name, operation) for name in names if name not in made}
        return {name: made[name] for name in names}

    def body(self, operation: str) -> dict:
        now, share = time.time(), 1 + secrets.randbelow(1000)
        proposal = {"edits": [PARTS["BudgetEdit"] | {"share": share}], "reason": "A deadline"}
        sized = {name: value for name, value in JOB.items() if name != "gpus"}
        if operation == "cancel_jobs":
            return {"ids": [self.places(operation, ["job_id"])["job_id"]]}
        return {
            **dict.fromkeys(["submit_job", "dry_run"], sized),
            **dict.fromkeys(["check_budgets", "change_budgets", "preview_budgets"], proposal),
            **dict.fromkeys(["check_config", "apply_config"], self._config),
            **dict.fromkeys(["drain_nodes", "mark_nodes_down", "resume_nodes", "declare_nodes_off"], _SPARE),
            "remove_nodes": _SPARE,
            "plan_maintenance": _SPARE | {"start": now + 3600, "until": now + 7200},
            "ask_for_budget": {"path": "a/x", "share": 5000, "reason": "A deadline"},
            "report_ensemble": {"key": "k", "name": "sweep", "state": "running", **dict.fromkeys(_COUNTS, 1)},
            "edit_job": {"priority": 1},
            "protect_job": {"duration": 86400},
            "set_secret": {"name": "HF_TOKEN", "value": "a value"},
            "upload_snapshot": _ARCHIVE,
            "add_user": {"name": _new_name(), **self._account},
        }.get(operation, {})

    def after_change(self, operation: str, answer: bytes) -> None:
        """Undoes what would get in the way of later requests."""
        self._made.pop(operation, None)
        match operation:
            case "submit_job":
                job = json.loads(answer)
                path = f"/arrays/{job['array']['id']}" if job["array"] else f"/jobs/{job['id']}"
                self._owner.post(f"{path}/cancel").raise_for_status()
            case "pause_starts":
                self._owner.post("/unpause").raise_for_status()
            case "drain_nodes" | "mark_nodes_down":
                self._owner.post("/nodes/resume", json={"nodes": ["all"]})
            case "apply_config":
                self._owner.post("/config", json=self._config).raise_for_status()
            case "ask_for_budget":
                self._owner.post(f"/budgets/requests/{json.loads(answer)['id']}/decline", json={}).raise_for_status()

    def _make(self, name: str, operation: str) -> object:
        match name:
            case "job_id" if operation in _ON_WAITING_JOBS:
                return self._new("/jobs", JOB | {"after": [self._running], "hold": operation == "release_job"})["id"]
            case "job_id":
                return self._new("/jobs", JOB)["id"]
            case "array_id":
                return self._new("/jobs", JOB | {"array": "0-2", "after": [self._running]})["array"]["id"]
            case "user_id":
                return self._new("/users", self.body("add_user"), as_owner=True)["user"]["name"]
            case "window_id":
                return self._new("/maintenance", self.body("plan_maintenance"), as_owner=True)["id"]
            case "request_id":
                return self._new("/budgets/requests", self.body("ask_for_budget"))["id"]
            case "change_id":
                return self._new("/budgets/changes", self.body("change_budgets"), as_owner=True)["id"]
            case "token_id":
                return self._new("/tokens", {"user": USER}, as_owner=True)["token"]["id"]
            case "secret_id":
                self._new("/secrets", secret := {"name": "SPARE", "value": "a value"}, as_owner=True)
                return self._new("/secrets", secret)["name"]
        return {"attempt": 1, "snapshot_id": PARTS["Snapshot"]["digest"]}[name]

    @property
    def _running(self) -> int:
        return self._new("/jobs", JOB)["id"]

    def _new(self, path: str, body: dict, as_owner: bool = False) -> dict:
        answer = (self._owner if as_owner else self._user).post(path, json=body)
        assert answer.is_success, f"{path}: {answer.text}"
        return answer.json()


def _new_name() -> str:
    return f"user{secrets.token_hex(4)}"
