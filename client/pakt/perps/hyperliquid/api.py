"""Hyperliquid's two endpoints, over connections that stay open."""

import json
from typing import Any

import urllib3
from pydantic_core import from_json
from urllib3.exceptions import ConnectTimeoutError, HTTPError

from pakt_attestor.hyperliquid.transport import HttpTransport, NotSent, TransportError

CONNECTIONS = 8


class Declined(TransportError):
    """A 4xx status: the venue did not act on the request."""


class Api:
    """Unlike the attestor's transport it never pauses after a 429, since an exit cannot wait."""

    def __init__(self, url: str, timeout_secs: float) -> None:
        info_url = urllib3.util.parse_url(HttpTransport(url).url)
        self._info = info_url.request_uri
        self._exchange = info_url._replace(
            path=f"{info_url.path}".removesuffix("info") + "exchange"
        ).request_uri
        self._pool = urllib3.connection_from_url(
            info_url.url,
            maxsize=CONNECTIONS,
            retries=False,
            timeout=urllib3.Timeout(total=timeout_secs),
            headers={"Content-Type": "application/json"},
        )

    def info(self, request: dict[str, Any]) -> Any:
        return self._post(self._info, request)

    def exchange(self, request: dict[str, Any]) -> Any:
        return self._post(self._exchange, request)

    def close(self) -> None:
        self._pool.close()

    def _post(self, target: str, request: dict[str, Any]) -> Any:
        try:
            response = self._pool.urlopen("POST", target, body=json.dumps(request).encode(), redirect=False)
        except ConnectTimeoutError:
            raise NotSent("cannot connect") from None
        except (HTTPError, OSError) as error:
            raise TransportError(f"no reply ({type(error).__name__})") from None
        if response.status != 200:
            # A proxy may answer 408 after passing the request on.
            declined = 400 <= response.status < 500 and response.status != 408
            raise (Declined if declined else TransportError)(f"HTTP {response.status}")
        try:
            return from_json(response.data)
        except ValueError:
            raise TransportError("the reply is not JSON") from None
