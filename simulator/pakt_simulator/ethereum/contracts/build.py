"""After editing a contract: python -m pakt_simulator.ethereum.contracts.build PATH_TO_VYPER"""

import json
import subprocess
import sys
from hashlib import sha256

from pakt_simulator.ethereum.contracts import COMPILED, DIRECTORY


def _run(*command: str) -> str:
    return subprocess.check_output(command, cwd=DIRECTORY, text=True).strip()


if __name__ == "__main__":
    vyper = sys.argv[1]
    contracts = {
        source.stem: {
            "source_sha256": sha256(source.read_bytes()).hexdigest(),
            "runtime": _run(vyper, "--evm-version", "cancun", "-f", "bytecode_runtime", source.name),
        }
        for source in sorted(DIRECTORY.glob("*.vy"))
    }
    COMPILED.write_text(
        json.dumps({"vyper": _run(vyper, "--version"), "contracts": contracts}, indent=2) + "\n"
    )
