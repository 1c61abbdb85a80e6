"""Gloo listens on the address of the host's name, which on many machines is a loopback one."""

import fcntl
import ipaddress
import socket
import struct
from contextlib import suppress
from pathlib import Path

_SIOCGIFADDR = 0x8915


def gloo_variables(address: str, hosts_file: Path = Path("/etc/hosts")) -> dict[str, str]:
    """Name the interface that has `address`, unless the host's name is known to lead to one that others reach.

    No name server is asked, as Rota contacts no address that it was not given.
    """
    interface_by_address = _interfaces()
    named = _listed_address(socket.gethostname(), hosts_file)
    if named in interface_by_address and not ipaddress.ip_address(named).is_loopback:
        return {}
    return {"GLOO_SOCKET_IFNAME": interface_by_address[address]} if address in interface_by_address else {}


def _interfaces() -> dict[str, str]:
    """By the first IPv4 address of each, which is the one that Gloo takes."""
    found = {}
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            with suppress(OSError):  # it has none
                answer = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("256s", name.encode()))
                found[socket.inet_ntoa(answer[20:24])] = name
    return found


def _listed_address(name: str, hosts_file: Path) -> str:
    with suppress(OSError):
        for line in hosts_file.read_text(errors="replace").splitlines():
            words = line.partition("#")[0].split()
            if name in words[1:]:
                return words[0]
    return ""
