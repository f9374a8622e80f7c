"""The production enclave. It takes no arguments and touches no files."""

import sys

from pakt_enclave.enclave import serve
from pakt_enclave.platform import PlatformError
from pakt_enclave.platform.sgx import SgxPlatform

if __name__ == "__main__":
    try:
        serve(SgxPlatform())
    except PlatformError as error:
        sys.exit(f"pakt enclave: {error}")
