"""The limit on nesting, for collateral on its way to the enclave's quote verifier."""

from pakt_enclave.quotes import QuoteError
from pakt_proto.nesting import load_json


def shallow(collateral: str) -> str:
    """Returns it, unless it or one of the documents that it holds as text is not JSON within the limit."""
    try:
        fields = load_json(collateral.removeprefix("\ufeff"))
        for name in ("tcb_info", "qe_identity"):
            load_json(fields[name])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise QuoteError(f"the collateral is malformed: {error}") from None
    return collateral
