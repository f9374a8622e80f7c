"""Fuzzes each parser with atheris, or runs one saved input again without it."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.fuzz.target import TARGETS, load

_FINDINGS = Path("build/fuzz")
_HANG_SECS = 10


def fuzz(name, seconds):
    """Prints one line, and returns whether the whole time passed without a finding."""
    log = _FINDINGS / f"{name}.log"
    flags = [f"-max_total_time={seconds}", f"-timeout={_HANG_SECS}", f"-artifact_prefix={_FINDINGS}/{name}-"]
    flags += ["-max_len=65536", "-mutate_depth=3"]
    with tempfile.TemporaryDirectory() as directory, log.open("wb") as output:
        command = [sys.executable, "-m", "tests.fuzz.campaign", name, directory, *flags]
        status = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output).returncode
        text = log.read_text(errors="replace")
        done = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", text)
        if status or not done:
            saved = re.search(r"Test unit written to (\S+)", text)
            again = f"; run it again with `make fuzz TARGET={name} INPUT={saved[1]}`" if saved else ""
            print(f"{name}: FAILED, see {log}{again}", flush=True)
            return False
        outcomes = json.loads(Path(directory, "outcomes.json").read_text())
    seen = ", ".join(f"{word} {count:,}" for word, count in sorted(outcomes.items()))
    print(f"{name}: {int(done[1]):,} runs in {seconds} s, {int(done[2]):,} edges covered; {seen}", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--target", choices=TARGETS, nargs="+", default=list(TARGETS))
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--jobs", type=int, default=2, help="targets at once")
    parser.add_argument("--input", type=Path, metavar="FILE")
    args = parser.parse_args()
    if args.seconds < 1 or (args.input and len(args.target) != 1):
        parser.error("--seconds must be positive, and --input needs one --target")
    if args.input:
        with tempfile.TemporaryDirectory() as directory:
            print(*load(args.target[0], Path(directory)).run(args.input.read_bytes()))
        return
    _FINDINGS.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        passed = list(pool.map(lambda name: fuzz(name, args.seconds), args.target))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
