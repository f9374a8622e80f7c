"""The SDK for asyncio: `async with await pakt.aio.connect(profile) as connection`.

Each call runs the blocking SDK's in a thread, so both make the same checks and retries. Cancelling a task
withdraws a call that is still queued. One that was sent may be decided: repeat it to learn the answer.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import pakt.account
import pakt.connection
from pakt.account import Entry, IntentLike, intent_message
from pakt.fleet import Decision, Page
from pakt.profile import Kind, Profile
from pakt.results import Result
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.faults import Fault
from pakt_proto.rpc.exits import are_exits, is_exit
from pakt_proto.v1.fleet_pb2 import AccountSummary
from pakt_proto.v1.pakt_service_pb2 import GetExecutionContextResponse
from pakt_proto.v1.proposal_pb2 import Proposal
from pakt_proto.v1.receipt_pb2 import ChainHead

# What a host lets one tenant have under way. Further calls wait here, where the host would refuse them.
_CALLS_AT_ONCE, _EXITS_AT_ONCE = 128, 256

T = TypeVar("T")


class Connection:
    """As `pakt.Connection`, which it wraps. Tasks may share it."""

    def __init__(self, blocking: pakt.connection.Connection) -> None:
        self.blocking = blocking
        self._threads = ThreadPoolExecutor(_CALLS_AT_ONCE, "pakt")
        self._exit_threads = ThreadPoolExecutor(_EXITS_AT_ONCE, "pakt-exit")

    def account(
        self,
        owner: bytes | None = None,
        label: str = "default",
        kind: Kind = "delegated",
        proposer_key: bytes | None = None,
    ) -> "Account":
        """The named account or, without an owner, the profile's."""
        return Account(self, self.blocking.account(owner, label, kind, proposer_key))

    async def propose_batch(self, proposals: Sequence[Proposal]) -> list[Result | Fault]:
        return await self.run(partial(self.blocking.propose_batch, proposals), for_exit=are_exits(proposals))

    def accounts(self) -> AsyncIterator[AccountSummary]:
        return self.iterate(self.blocking.accounts())

    async def decisions(
        self, cursor: str = "", *, from_now: bool = False, account_id: bytes = b""
    ) -> AsyncIterator[Decision]:
        """Up to the latest. To follow, ask `decision_pages` again from its last cursor."""
        async for page in self.decision_pages(cursor, from_now=from_now, account_id=account_id):
            for decision in page.decisions:
                yield decision

    def decision_pages(
        self, cursor: str = "", *, from_now: bool = False, account_id: bytes = b""
    ) -> AsyncIterator[Page]:
        return self.iterate(self.blocking.decision_pages(cursor, from_now=from_now, account_id=account_id))

    async def iterate(self, items: Iterator[T]) -> AsyncIterator[T]:
        while (item := await self.run(lambda: next(items, None))) is not None:
            yield item

    async def run(self, call: Callable[[], T], *, for_exit: bool = False) -> T:
        """Any call of the blocking SDK, such as an owner's. One for an exit waits behind no other kind."""
        threads = self._exit_threads if for_exit else self._threads
        return await asyncio.get_running_loop().run_in_executor(threads, call)

    async def close(self) -> None:
        """Lets the calls that were made finish, so that no signature is lost."""
        await asyncio.to_thread(self._close)

    def _close(self) -> None:
        self._threads.shutdown()
        self._exit_threads.shutdown()
        self.blocking.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Account:
    """As `pakt.Account`, which it wraps."""

    def __init__(self, connection: Connection, blocking: pakt.account.Account) -> None:
        self.connection = connection
        self.blocking = blocking
        self.id = blocking.id
        self.name = blocking.name
        # Neither of these calls the host.
        self.next_nonce = blocking.next_nonce
        self.proposal = blocking.proposal

    async def propose(self, pakt_root: bytes, intent: IntentLike) -> Result:
        return await self._decide(partial(self.blocking.propose, pakt_root), intent)

    async def sign_digest(self, pakt_root: bytes, digest: bytes, intent: IntentLike) -> Result:
        return await self._decide(partial(self.blocking.sign_digest, pakt_root, digest), intent)

    async def check(self, pakt_root: bytes, intent: IntentLike) -> Result:
        return await self.connection.run(partial(self.blocking.check, pakt_root, intent))

    async def context(
        self, assets: Iterable[int] = (), *, marks_only: bool = False
    ) -> GetExecutionContextResponse:
        # An exit is priced from the marks.
        call = partial(self.blocking.context, assets, marks_only=marks_only)
        return await self.connection.run(call, for_exit=marks_only)

    async def funds_address(self) -> bytes:
        return await self.connection.run(self.blocking.funds_address)

    async def head(self, event_limit: int = 0) -> ChainHead:
        return await self.connection.run(partial(self.blocking.head, event_limit))

    async def receipt(self, identifier: str) -> Entry:
        return await self.connection.run(partial(self.blocking.receipt, identifier))

    async def receipts(self, *, newest_first: bool = False) -> AsyncIterator[Entry]:
        async for entry in self.connection.iterate(self.blocking.receipts(newest_first=newest_first)):
            yield entry

    async def record_completion(
        self, identifier: str, *, event: str, reason: str = "", result: str = ""
    ) -> None:
        call = partial(self.blocking.record_completion, identifier, event=event, reason=reason, result=result)
        await self.connection.run(call)

    async def _decide(self, decide: Callable[[IntentLike], Result], intent: IntentLike) -> Result:
        message = intent_message(intent)
        for_exit = is_exit(message.SerializeToString())
        return await self.connection.run(partial(decide, message), for_exit=for_exit)


async def connect(profile: Profile | Path | str | None, clock: Clock = wall_clock_ms) -> Connection:
    """Verifies the enclave against the profile's pins, or raises."""
    return Connection(await asyncio.to_thread(pakt.connection.connect, profile, clock))
