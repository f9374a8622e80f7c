"""The baseline service: grpcio in front of the SDK's signature, with no policy and no storage."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
from eth_account import Account
from hyperliquid.utils.signing import sign_l1_action

SERVICE, METHOD = "bench.Plain", "Sign"


def main() -> None:
    wallet = Account.create()

    def sign(request: bytes, _: grpc.ServicerContext) -> bytes:
        action, nonce, expires_ms = json.loads(request)
        return json.dumps(sign_l1_action(wallet, action, None, nonce, expires_ms, True)).encode()

    handler = grpc.method_handlers_generic_handler(
        SERVICE, {METHOD: grpc.unary_unary_rpc_method_handler(sign)}
    )
    server = grpc.server(ThreadPoolExecutor(int(sys.argv[1])), handlers=[handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"127.0.0.1:{port}", flush=True)
    sys.stdin.read()
    server.stop(0)


if __name__ == "__main__":
    main()
