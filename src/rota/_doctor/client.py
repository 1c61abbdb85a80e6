"""The server that commands here go to: whether it answers, takes the token, and agrees with this machine."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from email.utils import parsedate_to_datetime

import httpx

import rota
from rota._api.records import ServerInfo
from rota._api.users import Identity
from rota._client.connection import Connection
from rota._client.users import UsersClient
from rota._doctor import certificates
from rota._doctor.findings import Said, Site, note, ok, problem
from rota._errors import AuthError, InputError, RotaError, UnreachableError, quote, suggest
from rota._model.cluster import NodeState
from rota._model.units import counted, format_duration
from rota._plain import from_plain

_MOST_CLOCK_ERROR = 10.0  # the Date header is in whole seconds, and may be one behind
_FIXES: dict[type[RotaError], str] = {
    AuthError: "Log in with a new token from `rota token create` or an operator. ROTA_TOKEN, if set, goes first.",
    InputError: "Mend ROTA_URL or ROTA_CA_FILE, or unset it.",
    UnreachableError: "Check the address, and any VPN, proxy or firewall; or ask its operator whether it is up.",
}


def server(site: Site) -> Iterator[Said]:
    own = site.home.address()
    if not (own or site.names_other_server):
        yield _none_running(site)
        return
    if own and own.standby and not site.names_other_server:
        yield ok(f"The server at {own.url} is standing by.")
        return
    try:
        yield from _ask(site)
    except RotaError as error:
        yield problem(error, _FIXES.get(type(error), "Mend that, or name another server with `rota login URL`."))


def _none_running(site: Site) -> Said:
    if site.home.claimed():
        return note("The server is starting or stopping.", f"If that lasts, see {site.home.server_log}.")
    if site.has_server:
        return note("The server is not running, so no job starts.", "rota up --detach")
    if site.node_folders:
        return note("No server is named, so commands such as `rota queue` do not work here.", "rota login URL")
    return ok("None has run here yet. `rota run` starts a personal one.")


def _ask(site: Site) -> Iterator[Said]:
    with closing(Connection(None, None, site.home)) as connection:
        target = connection.target()
        if os.environ.get("ROTA_TOKEN") and not site.names_other_server and target.token != site.home.token():
            yield note("ROTA_TOKEN is used in place of this home's token.", "unset ROTA_TOKEN")
        connection.request("GET", "/live")
        before = time.time()
        response = connection.request("GET", "/server")
        after = time.time()
        stream = response.extensions.get("network_stream")  # plain HTTP to this machine has none
        tls = stream and stream.get_extra_info("ssl_object")
        certificate = tls and tls.getpeercert(True)
        info = from_plain(ServerInfo, response.json())
        identity = from_plain(Identity, connection.request("GET", "/whoami").json())
    size = f"{counted(info.nodes, 'node')} and {counted(info.gpus, 'emulated GPU' if info.emulated else 'GPU')}"
    yield ok(f"{target.url} serves {info.cluster}, with {size}. It takes you for {identity.user.name}.")
    if certificate and not target.pinned:  # this home's own is judged with its other files
        yield certificates.judge("Its certificate", certificate)
    elif not (tls or target.direct):
        yield note("Your token crosses the network unencrypted.", "Its operator can add --tls-cert and --tls-key.")
    yield from _clocks(response, before, after)
    yield from _terms(info, identity, is_own=target.pinned)
    if identity.user.operator:
        with UsersClient(home=site.home.path) as client:
            yield from _nodes(client, info)


def _clocks(response: httpx.Response, before: float, after: float) -> Iterator[Said]:
    if date := response.headers.get("Date"):
        theirs = parsedate_to_datetime(date).timestamp()
        if (error := max(before - theirs, theirs - after)) > _MOST_CLOCK_ERROR:
            way = "ahead of" if before > theirs else "behind"
            yield problem(
                f"This machine's clock is {format_duration(round(error))} {way} the server's.",
                "Turn on NTP on both: timedatectl set-ntp true",
            )


def _terms(info: ServerInfo, identity: Identity, is_own: bool) -> Iterator[Said]:
    if info.version != rota.__version__:
        fix = "Restart it with `rota down` and `rota up --detach`." if is_own else f"Install Rota {info.version} here."
        yield note(f"It runs Rota {info.version}, and this is {rota.__version__}.", fix)
    if identity.token and (end := identity.token.expires_at) and end < time.time() + certificates.SOON:
        fix = "Make another with `rota token create`, and give it to `rota login`."
        yield note(f"Your token expires on {certificates.day_of(end)}.", fix)
    if (project := os.environ.get("ROTA_PROJECT")) and len(info.projects) > 1:
        if project not in info.projects:
            yield problem(f"ROTA_PROJECT is {quote(project)}, which is no project.", suggest(project, info.projects))
    elif not any(map(identity.user.may_submit_to, info.projects)):
        yield note("You are a member of no project, so you cannot submit.", "Ask a manager: `rota budget show`.")
    if info.paused:
        yield note("All starts are paused.", "An operator runs `rota unpause`.")


def _nodes(client: UsersClient, info: ServerInfo) -> Iterator[Said]:
    nodes = client.nodes()
    if not nodes:
        yield note("No node has joined.", "Run `rota join` on each machine that is to run jobs.")
    if states := Counter(node.state for node in nodes if node.state is not NodeState.UP):
        counts = ", ".join(f"{count:,} {state}" for state, count in states.items())
        yield note(f"Some nodes are out of service: {counts}.", "`rota node` says why.")
    if others := sum(1 for node in nodes if node.versions and node.versions.get("rota") != info.version):
        yield note(f"Rota's version is not the server's on {counted(others, 'node')}.", "`rota node` lists them.")
