"""The ledger in use: its indexes, copy-on-write, and a note of what changed."""

import hashlib
from copy import copy
from decimal import Decimal

from pakt_simulator.hyperliquid import candles, defaults
from pakt_simulator.hyperliquid.ledger import (
    HISTORY_LENGTH,
    Account,
    Agent,
    ClosedOrder,
    Fill,
    FundingPayment,
    Ledger,
    Order,
)
from pakt_simulator.hyperliquid.markets import Asset, Markets
from pakt_simulator.hyperliquid.unconfirmed import Unconfirmed
from pakt_simulator.hyperliquid.values import Json, number


class State:
    def __init__(self, markets: Markets, testnet: bool) -> None:
        self.markets = markets
        self.testnet = testnet
        self.starting_account = Account()
        self.set_fees(defaults.user_fees())
        self.unconfirmed = Unconfirmed()
        self.now = 0
        self.restore(Ledger())

    def set_fees(self, user_fees: Json) -> None:
        referral = 1 - number(user_fees.get("activeReferralDiscount", 0))
        self.taker_rate = number(user_fees["userCrossRate"]) * referral
        self.maker_rate = number(user_fees.get("userAddRate", defaults.MAKER_RATE))

    def restore(self, ledger: Ledger) -> None:
        accounts = ledger.accounts.items()
        self.ledger = ledger
        self.masters = {
            agent.address: user for user, account in accounts for agent in account.agents.values()
        }
        self.users_with_orders = {user: None for user, account in accounts if account.orders}
        self.cancel_times = {user: account.cancel_time for user, account in accounts if account.cancel_time}
        self.minutes: dict[str, tuple[candles.Minute, ...]] = {}
        self.changed: set[str] = set()
        self._unshared: set[str] = set()

    def copy(self) -> "State":
        twin = copy(self)
        twin.ledger = self.ledger.copy()
        twin.masters = self.masters.copy()
        twin.users_with_orders = self.users_with_orders.copy()
        twin.cancel_times = self.cancel_times.copy()
        twin.minutes = self.minutes.copy()
        twin.changed, twin._unshared, self._unshared = set(), set(), set()
        return twin

    def exists(self, user: str) -> bool:
        return user in self.ledger.accounts

    def account(self, user: str) -> Account:
        """For reading only."""
        return self.ledger.accounts.get(user, self.starting_account)

    def edit(self, user: str) -> Account:
        if user not in self._unshared:
            account = self.ledger.accounts[user] = self.account(user).copy()
            self._unshared.add(user)
            if account.orders:
                self.users_with_orders[user] = None
        self.changed.add(user)
        return self.ledger.accounts[user]

    def holders(self, coin: str) -> list[str]:
        return [user for user, account in self.ledger.accounts.items() if coin in account.positions]

    def next_id(self) -> int:
        self.ledger.last_id += 1
        return self.ledger.last_id

    def mark(self, asset: Asset) -> Decimal:
        return self.ledger.marks.get(asset.name, asset.listed_mark)

    def set_mark(self, asset: Asset, price: Decimal) -> None:
        minutes = self.minutes.get(asset.name, ())
        self.minutes[asset.name] = candles.with_move(minutes, self.now, self.mark(asset), price)
        self.ledger.marks[asset.name] = price
        self.changed.add(asset.name)

    def funding(self, asset: Asset, time: int) -> Decimal:
        changes = reversed(self.ledger.funding.get(asset.name, ()))
        return next((rate for since, rate in changes if since <= time), asset.listed_funding)

    def set_funding(self, asset: Asset, rate: Decimal) -> None:
        changes = (*self.ledger.funding.get(asset.name, ()), (self.now, rate))
        self.ledger.funding[asset.name] = changes[-HISTORY_LENGTH:]
        self.changed.add(asset.name)

    def set_nonces(self, signer: str, nonces: tuple[int, ...]) -> None:
        self.ledger.nonces[signer] = nonces
        self.changed.add(signer)

    def master_of(self, signer: str) -> str | None:
        master = self.masters.get(signer)
        if master and any(agent.address == signer for agent in self.live_agents(master).values()):
            return master
        return None

    def live_agents(self, user: str) -> dict[str, Agent]:
        return {
            name: agent
            for name, agent in self.account(user).agents.items()
            if agent.valid_until is None or self.now <= agent.valid_until
        }

    def set_agent(self, user: str, slot: str, agent: Agent | None) -> None:
        slots = self.edit(user).agents
        if replaced := slots.pop(slot, None):
            del self.masters[replaced.address]
            # As the venue may: approving this address again lets its old signatures be replayed.
            self.set_nonces(replaced.address, ())
        if agent:
            if former_master := self.masters.get(agent.address):
                former = self.edit(former_master).agents
                del former[next(name for name, held in former.items() if held.address == agent.address)]
            slots[slot] = agent
            self.masters[agent.address] = user

    def add_sub_account(self, master: str, name: str) -> str:
        sub_account = "0x" + hashlib.sha256(ascii((master, name)).encode()).hexdigest()[:40]
        self.edit(master).sub_accounts[name] = sub_account
        self.edit(sub_account).master = master
        return sub_account

    def set_cancel_time(self, user: str, time: int | None) -> None:
        self.edit(user).cancel_time = time
        if time is None:
            self.cancel_times.pop(user, None)
        else:
            self.cancel_times[user] = time

    def rest(self, user: str, order: Order) -> None:
        self.edit(user).orders[order.oid] = order
        self.users_with_orders[user] = None

    def close(self, user: str, order: Order, status: str) -> None:
        orders = self.edit(user).orders
        orders.pop(order.oid, None)
        if not orders:
            self.users_with_orders.pop(user, None)
        closed = self.ledger.closed_orders.get(user, ())[1 - HISTORY_LENGTH :]
        self.ledger.closed_orders[user] = (*closed, ClosedOrder(self.next_id(), order, status, self.now))

    def add_payment(self, user: str, payment: FundingPayment) -> None:
        self.ledger.payments[user] = (*self.ledger.payments.get(user, ())[1 - HISTORY_LENGTH :], payment)
        self.changed.add(user)

    def add_fill(self, user: str, fill: Fill) -> None:
        self.ledger.fills[user] = (*self.ledger.fills.get(user, ())[1 - HISTORY_LENGTH :], fill)
        self.changed.add(user)
