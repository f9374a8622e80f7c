"""python -m bench [PART ...] [--on gramine|postgres]"""

import argparse
import random
import tempfile
from contextlib import ExitStack
from pathlib import Path

from bench import api, capacity, commands, enclave, endurance, exits, mcp_tools, proxy, receipts, service
from bench.report import Report, show
from pakt_simulator.sandbox import Sandbox

_DEFAULT_PARTS = ("enclave", "service", "exits", "tools", "proxy", "api", "capacity")
_PARTS = (*_DEFAULT_PARTS, "aged", "features", "endurance")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench")
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        help=f"of {', '.join(_PARTS)}; by default {', '.join(_DEFAULT_PARTS)}",
    )
    parser.add_argument("--on", choices=("gramine", "postgres"))
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    args = parser.parse_args()
    parts, under_gramine = args.parts or _DEFAULT_PARTS, args.on == "gramine"
    if unknown := set(parts).difference(_PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    print(f"seed {args.seed}")
    report = Report()
    with ExitStack() as stack:
        # Not under /tmp, which is often in memory, where an fsync costs nothing.
        directory = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix=".scratch-", dir=Path(__file__).parent))
        )
        if "enclave" in parts:
            report.add(enclave.measure(directory, args.seed, under_gramine=under_gramine))
        new_store = _postgres(stack) if args.on == "postgres" else lambda: None
        if "aged" in parts:
            report.add(
                service.measure_aged(directory, args.seed, under_gramine=under_gramine, new_store=new_store)
            )
        if "service" in parts:
            for figures in service.measure(
                directory, args.seed, under_gramine=under_gramine, new_store=new_store
            ):
                report.add(figures)
        if "exits" in parts:
            report.add(exits.measure(directory, args.seed))
        if "capacity" in parts:
            capacity.measure(directory, args.seed)
        if "proxy" in parts:
            report.add(proxy.measure(directory))
        if "api" in parts:
            report.add(api.measure(directory))
        if "tools" in parts:
            report.add(mcp_tools.measure())
        if "features" in parts:
            with Sandbox(directory / "commands") as sandbox:
                show(commands.measure(sandbox))
            show(receipts.measure())
        if "endurance" in parts:
            show(endurance.measure(directory, args.seed))
            show(endurance.crowd(directory, args.seed))


def _postgres(stack: ExitStack):
    from tests.postgres import running_postgres

    return stack.enter_context(running_postgres()).new_url


if __name__ == "__main__":
    main()
