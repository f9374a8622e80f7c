"""The simulated enclave: python -m pakt_enclave.entry_simulated DIRECTORY [MEASUREMENT_HEX]"""

import sys
from pathlib import Path

from pakt_enclave.enclave import serve
from pakt_enclave.platform import PlatformError
from pakt_enclave.platform.simulated import SimulatedPlatform

if __name__ == "__main__":
    try:
        serve(SimulatedPlatform(Path(sys.argv[1]), *map(bytes.fromhex, sys.argv[2:])))
    except PlatformError as error:
        sys.exit(f"pakt enclave: {error}")
