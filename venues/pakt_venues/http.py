"""The one HTTP client. It limits a reply's size and time, follows no redirect and never retries."""

import ssl
import time
from typing import Any, NamedTuple

import urllib3
from pydantic_core import from_json
from urllib3.exceptions import ConnectTimeoutError, HTTPError, LocationParseError, ReadTimeoutError, SSLError
from urllib3.util import Url, parse_url

from pakt_proto.faults import invalid
from pakt_proto.rpc.addresses import is_loopback_host

_CONNECTIONS = 64


class TransportError(Exception):
    """Its text never holds the URL, which may carry a secret."""


class NotSent(TransportError):
    """The request never reached the peer."""


class Untrusted(NotSent):
    """The peer's certificate was not accepted."""


class Reply(NamedTuple):
    status: int
    body: bytes
    headers: urllib3.HTTPHeaderDict


class HttpClient:
    """Asks one peer, over connections that stay open. Threads may share it."""

    def __init__(
        self,
        url: str,
        peer: str,
        timeout_secs: float,
        *,
        max_bytes: int = 4 << 20,
        signed: bool = False,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        """Whoever could edit a reply on its way would be believed, so only `signed` ones may go without TLS."""
        try:
            self.url = parse_url(url)
        except LocationParseError:
            self.url = Url()
        if self.url.scheme not in ("http", "https") or not self.url.host or self.url.auth:
            raise invalid(f"the URL of {peer} must look like https://HOST[:PORT][/PATH]")
        if self.url.scheme == "http" and not signed and not is_loopback_host(self.url.host):
            raise invalid(
                f"the URL of {peer} must be https, or on loopback: put TLS or a tunnel in front of it"
            )
        trust: dict[str, Any] = {}
        if tls:
            if self.url.scheme != "https":
                raise invalid(f"a certificate was given for {peer}, so its URL must be https")
            # Unless told, urllib3 checks the name itself where the context does not.
            trust = {"ssl_context": tls, "assert_hostname": None if tls.check_hostname else False}
        self._pool = urllib3.connection_from_url(url, maxsize=_CONNECTIONS, retries=False, **trust)
        self._timeout_secs = timeout_secs
        self._max_bytes = max_bytes

    def request(self, method: str, target: str, body: bytes = b"", *, since: float | None = None) -> Reply:
        """Returns a reply of any status. Requests with the same monotonic `since` share one time limit."""
        try:
            return self._request(method, target, body, (since or time.monotonic()) + self._timeout_secs)
        except ConnectTimeoutError as error:  # To urllib3, a refused connection is one too.
            reason = getattr(error.__cause__, "strerror", None) or "timed out"
            raise NotSent(f"cannot connect ({reason})") from None
        except (ReadTimeoutError, TimeoutError):
            raise TransportError(f"no reply within {self._timeout_secs:g} s") from None
        except (HTTPError, OSError) as error:
            if isinstance(error, SSLError) and isinstance(error.args[0], ssl.SSLCertVerificationError):
                raise Untrusted(f"its certificate is not trusted ({error.args[0].verify_message})") from None
            raise TransportError(f"the connection failed ({type(error).__name__})") from None

    def close(self) -> None:
        self._pool.close()

    def _request(self, method: str, target: str, body: bytes, deadline: float) -> Reply:
        response = self._pool.urlopen(
            method,
            target,
            body=body or None,
            headers={"Content-Type": "application/json"},
            timeout=urllib3.Timeout(total=_secs_until(deadline)),
            redirect=False,
            preload_content=False,
            decode_content=False,
        )
        received = bytearray()
        try:
            # In pieces, because the socket's time-out does not stop a reply that trickles.
            while piece := response.read1(1 << 16):
                received += piece
                if len(received) > self._max_bytes:
                    raise TransportError(f"the reply is too long: over the limit of {self._max_bytes} bytes")
                _secs_until(deadline)
        except BaseException:
            response.close()
            raise
        finally:
            response.release_conn()
        return Reply(response.status, bytes(received), response.headers)


def decode_json(body: bytes) -> Any:
    try:
        return from_json(body)
    except ValueError:
        raise TransportError("the reply is not JSON") from None


def _secs_until(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left
