"""Does a Pakt trust the attestor that I pinned?"""

from pakt_enclave.constraints.base import Policy


def attestor_keys_of(policy: Policy) -> set[bytes]:
    """The keys whose evidence the Pakt takes: one for marks and one for the account, usually the same."""
    return {policy.oracle_key, policy.state_source_key}
