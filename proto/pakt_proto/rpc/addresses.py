"""HOST:PORT addresses."""

import ipaddress
import re

from pakt_proto.faults import invalid

_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9._-]+):([0-9]{1,5})")


def split(address: str) -> tuple[str, int]:
    """An IPv6 host keeps its brackets."""
    match = _ADDRESS.fullmatch(address)
    if not match or int(match[2]) > 65535:
        raise invalid(f"{address!r} is not HOST:PORT")
    return match[1], int(match[2])


def is_loopback(address: str) -> bool:
    return is_loopback_host(split(address)[0])


def is_loopback_host(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False
