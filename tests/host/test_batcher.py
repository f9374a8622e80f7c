"""The order in which waiting jobs reach the enclave."""

import os
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from pakt_host import batcher
from pakt_host.job import Job
from pakt_proto.v1.enclave_pb2 import Step
from pakt_proto.v1.proposal_pb2 import Intent
from pakt_service.caller import Tenant


def job(tenant, *, is_exit, account=None):
    intent = Intent(prepared_hyperliquid_order={"legs": [{"reduce_only": is_exit}]})
    step = Step(account_id=account or os.urandom(32), proposal={"intent": intent.SerializeToString()})
    made = Job(step, os.urandom(32))
    made.tenant = Tenant(tenant, 1)
    return made


def batches_of(jobs):
    batches = []
    batcher.Batcher(batches.append).run(jobs)
    assert Counter(each for batch in batches for each in batch) == Counter(jobs)
    return batches


def test_an_exit_passes_every_waiting_open_and_shares_a_short_batch():
    close = job("acme", is_exit=True)
    first = batches_of([*(job("acme", is_exit=False) for _ in range(500)), close])[0]
    assert first[0] is close and len(first) == 9


def test_a_flood_of_exits_starves_no_other_tenant():
    close, opening = job("bolt", is_exit=True), job("bolt", is_exit=False)
    flood = [job("acme", is_exit=is_exit) for is_exit in (True, False) for _ in range(500)]
    first = batches_of([*flood, opening, close])[0]
    assert close in first and opening in first


def test_one_accounts_commits_go_one_at_a_time_and_in_order():
    jobs = [job("acme", is_exit=True, account=b"a" * 32) for _ in range(3)]
    assert batches_of(jobs) == [[each] for each in jobs]


def test_racing_callers_never_put_one_account_in_two_lanes():
    locks = {bytes([number]) * 32: threading.Lock() for number in range(3)}
    worked = []

    def work(jobs):
        assert all(locks[each.account_id].acquire(blocking=False) for each in jobs)
        threading.Event().wait(0.001)
        worked.extend(jobs)
        for each in jobs:
            locks[each.account_id].release()

    queue = batcher.Batcher(work)
    jobs = [job("acme", is_exit=number % 2, account=account) for number in range(60) for account in locks]
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda each: queue.run([each]), jobs))
    assert Counter(worked) == Counter(jobs)


def test_an_error_reaches_the_caller_and_frees_lane_and_account():
    queue = batcher.Batcher(lambda _: 1 / 0)
    for _ in range(3):
        with pytest.raises(ZeroDivisionError):
            queue.run([job("acme", is_exit=True, account=b"a" * 32)])
