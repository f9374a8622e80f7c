"""Every setting of the services. Each is a TOML key, an environment variable and a flag."""

from typing import Any, Literal, NamedTuple

from pakt_service.endpoints import FILE_SETTINGS

Kind = Literal["text", "path", "number", "switch", "addresses", "origins", "secret"]


class Option(NamedTuple):
    key: str
    # A secret has no flag, because other users can read a command line.
    kind: Kind
    metavar: str = ""
    help: str = ""
    choices: Any = None


def _upstream(name: str, meaning: str) -> list[Option]:
    files = [
        Option(f"{name}_{key}", "path", "FILE", text.format(name)) for key, text in FILE_SETTINGS.items()
    ]
    return [Option(name, "addresses", "HOST:PORT[,...]", meaning), *files, Option(f"{name}_token", "secret")]


_SHARED = [
    Option("listen", "text", "IP:PORT", "default: a free port on 127.0.0.1"),
    Option("tls_certificate", "path", "FILE", "PEM chain to serve TLS with"),
    Option("tls_key", "path", "FILE", "its PEM key"),
    Option("access_file", "path", "FILE", "the credentials that `pakt access` issued"),
    Option("mtls_listen", "text", "IP:PORT", "a second port, which demands a client certificate"),
    Option("client_ca", "path", "FILE", "PEM authority of those certificates"),
    Option("metrics_listen", "text", "IP:PORT", "serve Prometheus metrics here"),
    Option(
        "metrics_client_ca", "path", "FILE", "PEM authority of scrapers' certificates; needed beyond loopback"
    ),
    Option("log_level", "text", "LEVEL", "info (default), warning or error", ("info", "warning", "error")),
]

SECTIONS = {
    "host": [
        Option("dir", "path", "DIR", "holds the sealed seed"),
        Option("enclave_build", "path", "DIR", "the output of `make enclave`, for an SGX deployment"),
        Option("gramine", "switch", help="run a simulated deployment under gramine-direct"),
        *_upstream("attestor", "later ones take over when one is down"),
        *_upstream("witness", "default: the attestor's addresses and credentials"),
        *_SHARED,
    ],
    "attestor": [
        Option("dir", "path", "DIR", "holds the two keys, which are made on first use"),
        Option(
            "store", "text", "PATH_OR_URL", "a SQLite file or a postgresql:// URL (default: DIR/witness.db)"
        ),
        Option("hyperliquid_url", "text", "URL", "the mainnet API; without it, mainnet is not read"),
        Option("hyperliquid_testnet_url", "text", "URL", "the testnet API; without it, testnet is not read"),
        Option("hyperliquid_node_url", "text", "URL", "your own mainnet node, asked before the API"),
        Option("hyperliquid_testnet_node_url", "text", "URL", "your own testnet node, asked before the API"),
        Option("ethereum_url", "text", "URL", "a mainnet node's JSON-RPC; without it, Ethereum is not read"),
        Option("gateway_url", "text", "URL", "BOB Gateway's API; without it, no Gateway order is created"),
        Option("weight_per_minute", "number", "N", "the venue's budget; 0 is unmetered (default: 1200)"),
        Option("fact_lifetime_ms", "number", "N", "cache every fact this long (default: by kind of fact)"),
        Option("state_source_id", "number", "N", "the id that Pakts give this attestor (default: 1)"),
        *_SHARED,
    ],
    # It has no credential of its own: it forwards each caller's.
    "api": [
        Option("host", "text", "HOST:PORT", "the host to forward to"),
        Option("host_ca", "path", "FILE", FILE_SETTINGS["ca"].format("host")),
        Option("witness", "text", "HOST:PORT", "takes disables while the host is down"),
        Option("witness_ca", "path", "FILE", FILE_SETTINGS["ca"].format("witness")),
        Option("cors_origins", "origins", "ORIGIN[,...]", "the web pages that may call (default: none)"),
        Option("hyperliquid_url", "text", "URL", "the mainnet API, to look markets up"),
        Option("hyperliquid_testnet_url", "text", "URL", "or the testnet API"),
        Option("weight_per_minute", "number", "N", "the venue weight that lookups may use (default: 340)"),
        *(each for each in _SHARED if each.key in ("listen", "tls_certificate", "tls_key", "log_level")),
    ],
}
