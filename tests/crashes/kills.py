"""SIGKILL of enclave, host and witness under load: python -m tests.crashes.kills --kills N --seed N

The seed fixes who dies and after how many answers. The rest of the timing is the machine's.
"""

import argparse
import multiprocessing
import os
import shutil
import signal
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from random import Random

from pakt_simulator.sandbox import Sandbox
from tests.crashes.load import PATIENCE_SECS, Load

PARTIES = ("enclave", "host", "witness")
_KILLS_PER_SANDBOX = 50


def _living_parent(pid):
    with suppress(OSError):
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
        return None if state == "Z" else int(parent)
    return None


def enclave_pid(host):
    """The host's only child."""
    parent = host.process.pid
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    [pid] = [pid for pid in pids if _living_parent(pid) == parent]
    assert pid > 1 and parent > 1
    return pid


def schedule(random, kills):
    """Groups of parties that die together. Each three kills take each party once."""
    while kills:
        victims = random.sample(PARTIES, min(kills, len(PARTIES)))
        kills -= len(victims)
        while victims:
            together = random.choice((1, 1, 1, 1, 2))
            yield victims[:together]
            victims = victims[together:]


def kill_under_load(sandbox, load, kills, seed):
    random, killed = Random(seed), Counter()
    with load:
        for victims in schedule(random, kills):
            enclave = enclave_pid(sandbox.host)
            load.wait_for("answers", random.randint(1, 8))
            time.sleep(random.uniform(0, 0.01))
            parties = {"witness": sandbox.attestor, "host": sandbox.host}
            stopped = [party for name, party in parties.items() if name in victims]
            if "enclave" in victims and _living_parent(enclave) == sandbox.host.process.pid:
                os.kill(enclave, signal.SIGKILL)
                killed["enclave"] += 1
            for party in stopped:
                assert party.process.poll() is None, f"a party died unasked; see {party.log}"
                party.kill()
            killed.update(name for name in victims if name in parties)
            for party in stopped:
                party.start()
            if victims != ["witness"]:
                _require_exit(enclave)
            # More than can have been under way, so the new processes have answered.
            load.wait_for("answers", 3 * len(load.agents) + 1)
    load.audit()
    return killed


def _require_exit(pid):
    deadline = time.monotonic() + PATIENCE_SECS
    while _living_parent(pid) is not None:
        assert time.monotonic() < deadline, "an enclave outlived its host"
        time.sleep(0.01)


def _one_sandbox(kills, seed):
    directory = Path(tempfile.mkdtemp(prefix="pakt-kills-"))
    try:
        # One sandbox in four reads the venue for every request, and the rest cache as production does.
        with Sandbox(directory, fact_lifetime_ms=None if seed % 4 else 0) as sandbox:
            load = Load(sandbox, seed)
            killed = kill_under_load(sandbox, load, kills, seed)
    except Exception as error:
        raise AssertionError(f"seed {seed} failed; its logs and store are in {directory}") from error
    shutil.rmtree(directory)
    return killed + load.counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2, help="sandboxes at once")
    args = parser.parse_args()
    sizes = [min(_KILLS_PER_SANDBOX, args.kills - done) for done in range(0, args.kills, _KILLS_PER_SANDBOX)]
    counts, began = Counter(), time.monotonic()
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        for more in pool.map(_one_sandbox, sizes, range(args.seed, args.seed + len(sizes))):
            counts += more
            print(f"{sum(counts[name] for name in PARTIES)} kills audited", flush=True)
    print(
        f"No promise broken in {time.monotonic() - began:.0f} s. Kills: "
        + ", ".join(f"{name} {counts[name]}" for name in PARTIES)
        + f". Answers: {counts['signed']} signed, {counts['refused']} refused, "
        f"{counts['recovered']} of them stored before a kill and learnt by a retry."
    )


if __name__ == "__main__":
    main()
