"""The owner's page, which the owner's own `pakt` serves on loopback. Only a wallet's signature makes it act."""

from pakt.page.desk import Desk
from pakt.page.site import Page

__all__ = ["Desk", "Page"]
