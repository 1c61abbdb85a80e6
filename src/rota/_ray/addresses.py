"""Addresses as an operator writes them."""

import ipaddress
import socket

from rota._errors import InputError, quote
from rota._ray.plans import DEFAULT_PORT


def parse_head(text: str) -> tuple[str, int]:
    """The numeric host and the port of HOST[:PORT]."""
    host, colon, port = text.rpartition(":")
    if not colon or text.endswith("]"):
        host, port = text, str(DEFAULT_PORT)
    if not host or "/" in host or not (port.isascii() and port.isdigit() and len(port) <= 5):
        raise InputError(f"{quote(text)} is not the address of a Ray head, like 10.0.0.1:{DEFAULT_PORT}.")
    return resolve(host.strip("[]")), checked_port(int(port))


def checked_port(port: int) -> int:
    if not 0 < port < 1 << 16:
        raise InputError(f"{port} is not a port for Ray's head. Choose one from 1 to 65535.")
    return port


def resolve(host: str) -> str:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, ValueError):
        raise InputError(f"The host {quote(host)} is not known.") from None
    address = str(min(found, key=lambda each: each[0] != socket.AF_INET)[4][0])
    if ipaddress.ip_address(address).is_unspecified:
        raise InputError(f"{host} names no one machine. Give the address at which the other machines reach it.")
    return address


def own_address(host: str) -> str:
    address = resolve(host)
    try:
        with socket.socket(_family(address)) as probe:
            probe.bind((address, 0))
    except OSError:
        raise InputError(f"{host} is not an address of this machine.") from None
    return address


def check_port_is_free(address: str, port: int) -> None:
    try:
        socket.create_server((address, port), family=_family(address)).close()
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise InputError(f"Ray's head cannot listen on port {port}: {cause}. Choose another port.") from None


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET
