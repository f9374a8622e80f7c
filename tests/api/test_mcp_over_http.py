import json
import ssl
import subprocess

import anyio
import httpx2
import pytest
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client

from pakt.mcp import http
from pakt.mcp.session import Session
from pakt_proto.faults import Fault
from pakt_proto.limits import MAX_REQUEST_BYTES
from pakt_simulator.api import loopback_certificate
from tests.api.api_kit import PAGE, Caller

OPEN = {
    "market": "BTC",
    "side": "long",
    "size_usd": 60,
    "leverage": 2,
    "stop_loss_price": "59000",
    "reason": "A test",
}


def test_a_hosted_agent_trades_with_its_token_and_nobody_else_does(sandbox, tmp_path):
    trader, profile, token_file = (
        sandbox.add_trader("perps-agent"),
        tmp_path / "agent.json",
        tmp_path / "token",
    )
    trader.profile.changed(owner_key=None).save(profile)
    certificate, key = loopback_certificate(tmp_path)
    command = [*sandbox.command, "--profile", profile, "mcp", "--listen", "127.0.0.1:0"]
    command += ["--token-file", token_file, "--tls-certificate", certificate, "--tls-key", key]

    async def trade(url, bearer):
        trust = ssl.create_default_context(cafile=certificate)
        async with (
            httpx2.AsyncClient(headers=bearer, verify=trust, trust_env=False, timeout=60) as client,
            streamable_http_client(url, http_client=client) as streams,
            ClientSession(*streams[:2]) as session,
        ):
            await session.initialize()
            names = {tool.name for tool in (await session.list_tools()).tools}
            return names, await session.call_tool("perps_open_position", OPEN)

    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            url, token = json.loads(server.stdout.readline())["url"], token_file.read_text().strip()
            bearer = {"Authorization": f"Bearer {token}"}
            call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
            call["params"] = {"name": "perps_open_position", "arguments": OPEN}
            caller = Caller(url, certificate)
            post = caller.request
            for wrong in ({}, {"Authorization": f"Bearer {token[:-1]}"}, {"Authorization": "Bearer é"}):
                assert post("", call, Accept="application/json", **wrong).status == 401
            assert post("", call, Origin=PAGE, **bearer).status == 403
            assert post("", b" " * (MAX_REQUEST_BYTES + 1), **bearer).status == 413
            caller.close()
            assert not sandbox.venue.position(trader.user, "BTC")
            names, opened = anyio.run(trade, url, bearer)
        finally:
            server.terminate()

    assert not opened.is_error, opened
    assert sandbox.venue.position(trader.user, "BTC") > 0
    assert "draft_pakt" in names
    assert not names & {"prepare_pakt_activation", "prepare_pakt_disable"}
    assert token_file.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("keeps_owner_key", "listen", "cause"),
    [
        (True, "127.0.0.1:0", "holds an owner_key"),
        (False, "0.0.0.0:0", "beyond loopback"),
        (False, "127.0.0.1:0", "32 to 512"),
    ],
)
def test_an_unsafe_server_does_not_start(sandbox, tmp_path, monkeypatch, keeps_owner_key, listen, cause):
    monkeypatch.setattr(http, "tools_for", lambda *_: pytest.fail("it went on to serve"))
    profile = sandbox.trader.profile if keeps_owner_key else sandbox.trader.profile.changed(owner_key=None)
    (tmp_path / "token").write_text("guessable")
    with pytest.raises(Fault, match=cause):
        http.serve(Session(profile), listen, tmp_path / "token", None, None)
