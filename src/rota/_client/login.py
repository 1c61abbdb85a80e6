"""What `rota login` keeps in ROTA_HOME."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from rota._disk import write_durably
from rota._errors import InputError, RotaError
from rota._home import Home
from rota._plain import from_plain, to_plain

_FORMAT = 1


@dataclass(frozen=True, slots=True)
class Login:
    urls: tuple[str, ...]  # a server and its standbys; the token goes to these and to no other
    token: str = field(repr=False)
    authority: str | None = None  # certificates in PEM form, trusted for them in place of the system's


def login_file(home: Home) -> Path:
    return home.path / "login.json"


def saved_login(home: Home) -> Login | None:
    path = login_file(home)
    try:
        data = json.loads(path.read_bytes())
        if data["format"] == _FORMAT:
            return from_plain(Login, data)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise RotaError(f"Cannot read {path}: {error.strerror}. Is ROTA_HOME yours?") from error
    except (ValueError, LookupError, TypeError):
        pass
    raise RotaError(f"{path} is damaged, or is from a newer Rota. Use `rota login` again, or `rota logout`.")


def save_login(home: Home, login: Login) -> None:
    try:
        home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_durably(login_file(home), json.dumps({"format": _FORMAT, **to_plain(login)}) + "\n")
    except OSError as error:
        raise InputError(
            f"Cannot keep the login in {home.path}: {error.strerror}. Set ROTA_HOME to a folder of your own."
        ) from error
