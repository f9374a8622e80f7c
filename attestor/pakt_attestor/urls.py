"""The URLs of venues and nodes."""

from urllib3.exceptions import LocationParseError
from urllib3.util import Url, parse_url

from pakt_proto.faults import invalid
from pakt_proto.rpc.addresses import is_loopback_host


def trusted_url(url: str, peer: str) -> Url:
    """Venues do not sign their replies, so whoever could edit one on its way could have it attested."""
    try:
        parts = parse_url(url)
    except LocationParseError:
        parts = Url()
    if parts.scheme not in ("http", "https") or not parts.host or parts.auth:
        raise invalid(f"the URL of {peer} must look like https://HOST[:PORT][/PATH]")
    if parts.scheme == "http" and not is_loopback_host(parts.host):
        raise invalid(f"the URL of {peer} must be https, or on loopback: put TLS or a tunnel in front of it")
    return parts
