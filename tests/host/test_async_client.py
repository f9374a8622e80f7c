"""`pakt.aio`, against a host over gRPC."""

import asyncio
import threading

import pytest

from pakt import Code, Fault, aio
from pakt_proto.rpc import streams
from tests.local_sandbox import LocalSandbox
from tests.trading.actions import ioc, order, signed


@pytest.fixture(scope="module")
def trader(tmp_path_factory):
    with LocalSandbox(tmp_path_factory.mktemp("async")) as sandbox:
        yield sandbox.trader


def run(trader, use):
    async def main():
        async with await aio.connect(trader.profile, trader.sandbox.clock) as connection:
            await use(connection.account())

    asyncio.run(main())


@pytest.mark.parametrize("calls_to_open", [0, 1000], ids=["stream", "unary"])
def test_it_gives_the_answers_of_the_blocking_client(trader, monkeypatch, calls_to_open):
    monkeypatch.setattr(streams, "_CALLS_TO_OPEN", calls_to_open)

    async def use(account):
        root, intent = trader.root, trader.action(order(ioc()))
        assert (await account.context()).activation.pakt_root == root
        assert "0x" + (await account.funds_address()).hex() == trader.user
        digest = (await account.check(root, intent)).outcome.digest
        first, retry = await asyncio.gather(account.propose(root, intent), account.propose(root, intent))
        assert signed(first) == retry == trader.propose(intent)
        assert first.outcome.digest == digest
        assert await account.connection.propose_batch([account.proposal(root, intent)]) == [first]
        await account.record_completion(first.receipt_id, event="submitted")
        assert (await account.receipt(first.receipt_id)).record.annotations[0].event == "submitted"
        entries = [entry async for entry in account.receipts()]
        assert entries[-1].result == first and len(entries) == (await account.head()).sequence
        with pytest.raises(Fault, match="digest"):
            await account.sign_digest(root, bytes(32), intent)

    run(trader, use)


def test_an_overloaded_host_is_asked_again_for_an_exit_but_not_for_an_open(trader, monkeypatch):
    async def use(account):
        host, refusals = account.connection.blocking.host, []
        propose = host.ProposeExecution

        def overloaded_twice(request):
            if len(refusals) == 2:
                return propose(request)
            refusals.append(request)
            raise Fault(Code.OVERLOADED, "full")

        monkeypatch.setattr(host, "ProposeExecution", overloaded_twice)
        with pytest.raises(Fault, match="overloaded"):
            await account.propose(trader.root, trader.action(order(ioc())))
        assert len(refusals) == 1
        signed(await account.propose(trader.root, trader.action(order(ioc(buy=False, reduce=True)))))

    run(trader, use)


def test_an_exit_does_not_wait_behind_other_calls(trader, monkeypatch):
    monkeypatch.setattr(aio, "_CALLS_AT_ONCE", 1)

    async def use(account):
        release = threading.Event()
        held = asyncio.create_task(account.connection.run(lambda: release.wait(60)))
        queued = asyncio.create_task(account.propose(trader.root, trader.action(order(ioc()))))
        await asyncio.sleep(0)
        signed(await account.propose(trader.root, trader.action(order(ioc(buy=False, reduce=True)))))
        assert not held.done() and not queued.done()
        release.set()
        signed(await queued)

    run(trader, use)
