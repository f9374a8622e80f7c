"""The node and Gateway's API on one loopback port."""

import json
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path
from typing import Self
from urllib.parse import parse_qsl

from eth_abi.exceptions import EncodingError
from pydantic_core import from_json

from pakt_proto.clock import Clock
from pakt_simulator.ethereum.gateway import Gateway, Refusal
from pakt_simulator.ethereum.network import Network
from pakt_simulator.ethereum.rpc import Node
from pakt_simulator.handler import MAX_BODY_BYTES, QuietHandler

# A firewall answers in the API's place. The page is made up.
_BLOCKED_PAGE = b"<!DOCTYPE html>\n<html><head><title>Access denied</title></head><body></body></html>"


class Ethereum(Network):
    """It listens while used as a context manager. `answer` needs no socket."""

    def __init__(self, clock: Clock, journal: Path | None = None, port: int = 0) -> None:
        super().__init__(clock, journal)
        self.port = port
        self.node, self.gateway = Node(self), Gateway(self)

    def __enter__(self) -> Self:
        self._listener = _Listener(self)
        self.port = self._listener.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._listener.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown()
        self._listener.server_close()

    @property
    def attestor_options(self) -> list[str]:
        return ["--ethereum-url", self.url, "--gateway-url", self.url]

    def answer(self, method: str, target: str, body: bytes) -> tuple[int, bytes]:
        """An HTTP status and body."""
        path, _, query = target.partition("?")
        try:
            match method, path.split("/")[1:]:
                case "POST", [""]:
                    reply = self.node.answer(from_json(body))
                case _, ["v4", *_] if self.gateway.blocks_country:
                    return 403, _BLOCKED_PAGE
                case "GET", ["v4", "get-quote"]:
                    reply = self.gateway.get_quote(dict(parse_qsl(query)))
                case "POST", ["v4", "create-order"]:
                    reply = self.gateway.create_order(from_json(body))
                case "GET", ["v4", "get-order", identifier]:
                    reply = self.gateway.get_order(identifier)
                case _:
                    return _error(404, "not found")
        except Refusal as refusal:
            return _error(refusal.status, str(refusal), refusal.code)
        except KeyError as error:
            return _error(400, f"{error} is missing or unknown")
        except (EncodingError, TypeError, ValueError) as error:
            return _error(400, str(error))
        return 200, json.dumps(reply).encode()


def _error(status: int, message: str, code: str = "INVALID_REQUEST") -> tuple[int, bytes]:
    return status, json.dumps({"code": code, "error": message}).encode()


class _Listener(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, ethereum: Ethereum) -> None:
        self.ethereum = ethereum
        super().__init__(("127.0.0.1", ethereum.port), _Handler)


class _Handler(QuietHandler):
    server: _Listener

    def do_GET(self) -> None:
        self._reply(*self.server.ethereum.answer("GET", self.path, b""))

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if length.isdecimal() and len(length) < 9 and int(length) <= MAX_BODY_BYTES:
            self._reply(*self.server.ethereum.answer("POST", self.path, self.rfile.read(int(length))))
        else:
            self.close_connection = True
            self._reply(*_error(413, "expected a Content-Length of at most 1 MiB"))

    def _reply(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
