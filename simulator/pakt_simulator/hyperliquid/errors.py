"""The ways in which the venue says no."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal

from pydantic import ValidationError

MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError)


class VenueHttpError(Exception):
    """A request that gets an HTTP error status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class VenueHang(TimeoutError):
    """A request that is never answered, because of `set_outage(..., "hang")`."""


class ActionRejected(Exception):
    """A whole action fails, with `{"status": "err"}`."""


class LegRejected(Exception):
    """One leg fails, with an `{"error"}` among the statuses."""


def require_volume(traded: Decimal, required: int, purpose: str) -> None:
    if traded < required:
        raise ActionRejected(
            f"Cannot {purpose} until enough volume traded. Required: ${required}. Traded: ${traded:.2f}."
        )


def undecodable(error: Exception) -> VenueHttpError:
    return VenueHttpError(422, f"Failed to deserialize the JSON body into the target type: {one_line(error)}")


@contextmanager
def skipping_unknown(row: object) -> Iterator[None]:
    """The venue adds kinds of rows over time. One that is not understood is served, but not simulated."""
    try:
        yield
    except MALFORMED as error:
        logging.getLogger(__name__).info("not simulated (%s): %.200r", one_line(error), row)


def one_line(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc'])) or 'body'}: {first['msg']}"
    return f"missing field {error}" if isinstance(error, KeyError) else str(error)
