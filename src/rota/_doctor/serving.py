"""What a server of this home needs in order to start: its database, its port and its certificate."""

import shlex
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from rota._disk import is_exposed
from rota._doctor import certificates
from rota._doctor.findings import Said, Site, note, ok, problem
from rota._errors import RotaError

_RESTORE = "Stop the server, keep a copy of the database, and put a backup in its place: rota restore FILE --replace"


def database(site: Site) -> Iterator[Said]:
    if not site.has_server:
        return
    from rota._executors.folders import highest_job_in
    from rota._server.config.setup import Setup
    from rota._store.databases.choice import last_database
    from rota._store.databases.inspection import inspect
    from rota._store.errors import NewerSchemaError
    from rota._store.schema import SCHEMA_VERSION

    on_postgres = site.home.database_url_file.exists()
    try:
        chosen = last_database(site.home)
        found = inspect(chosen, in_use=site.home.claimed())
    except NewerSchemaError as error:
        yield problem(error, "Install the version of Rota that wrote it, or a later one.")
        return
    except RotaError as error:
        yield problem(error, "Mend that, or name another with `rota up --database URL`." if on_postgres else _RESTORE)
        return
    if found is None:
        if highest_job_in(site.home.runs):
            yield problem(f"The database {chosen} is missing, though jobs have run here.", "rota restore FILE")
        return
    yield ok(f"{chosen} {'answers' if on_postgres else 'passes the full check'}, and has schema {found.version}.")
    if found.version != SCHEMA_VERSION:
        yield note(f"The next server will back it up, and migrate it to schema {SCHEMA_VERSION}.")
    site.accounts = found.accounts
    site.settings = Setup.from_dict(found.setup).settings if found.setup else None
    site.emulated = bool(site.settings and site.settings.emulated)


def listening(site: Site) -> Iterator[Said]:
    if not site.has_server:
        return
    from rota._server.process.listening import Listener, checked_certificate, remembered

    try:
        on_disk = checked_certificate(chosen := remembered(site.home))
        if not site.home.claimed():
            with closing(Listener(site.home, None, None)):
                port = site.home.chosen_port()
                yield ok(f"Port {port} is free for the server." if port else "The server can listen as it last did.")
    except RotaError as error:
        yield problem(error, "Mend that before the next `rota up`, which would be refused.")
        return
    if chosen.key and is_exposed(Path(chosen.key)):
        yield problem(f"Other accounts may be able to read {chosen.key}.", f"chmod go= {shlex.quote(chosen.key)}")
    served = (address := site.home.address()) and address.certificate
    if certificate := served or on_disk:
        yield certificates.judge("The server's certificate", certificate)
    if served and served != on_disk:
        yield note("The certificate has changed on disk since the server started.", "Restart the server to serve it.")
