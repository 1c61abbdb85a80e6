"""When a certificate stops being valid."""

import ssl
import time
from datetime import UTC, datetime

from rota._doctor.findings import Said, note, ok, problem
from rota._model.units import DAY

SOON = 21 * DAY
_VERSION, _SHORT_TIME = 0xA0, 0x17  # tags of DER


def judge(whose: str, certificate: bytes | str) -> Said:
    """`certificate` is in DER or PEM form."""
    end = expiry(ssl.PEM_cert_to_DER_cert(certificate) if isinstance(certificate, str) else certificate)
    fix = "Its operator renews it, and restarts the server with `rota down` and `rota up`. Jobs keep running."
    if end < time.time():
        return problem(f"{whose} expired on {day_of(end)}.", fix)
    if end < time.time() + SOON:
        return note(f"{whose} expires on {day_of(end)}.", fix)
    return ok(f"{whose} is valid until {day_of(end)}.")


def day_of(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment):%Y-%m-%d}"


def expiry(der: bytes) -> float:
    """`ssl` tells this only of a certificate that it has just accepted. RFC 5280, 4.1, gives the order of fields."""
    signed = _parts(_parts(der)[0][1])[0][1]
    _serial, _algorithm, _issuer, validity, *_ = (body for tag, body in _parts(signed) if tag != _VERSION)
    tag, text = _parts(validity)[1]
    century = "" if tag != _SHORT_TIME else "19" if text >= b"50" else "20"
    return datetime.strptime(century + text.decode(), "%Y%m%d%H%M%SZ").replace(tzinfo=UTC).timestamp()


def _parts(der: bytes) -> list[tuple[int, bytes]]:
    parts = []
    while der:
        tag, length, start = der[0], der[1], 2
        if length & 0x80:
            start += length & 0x7F
            length = int.from_bytes(der[2:start])
        parts.append((tag, der[start : start + length]))
        der = der[start + length :]
    return parts
