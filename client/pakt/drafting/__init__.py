"""From a template, draft or agent config to a Pakt, its root and the review that its owner reads.

The market registry, which needs an HTTP client, is `pakt.drafting.registry.Registry`.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pakt.drafting.bundle import review
    from pakt.drafting.drafts import compile_draft, to_draft
    from pakt.drafting.editing import scaled, with_keys, with_keys_of
    from pakt.drafting.loading import Source, load_draft, load_source, source_of
    from pakt.drafting.templates import TEMPLATES
    from pakt.drafting.terminal import render

__all__ = [
    "TEMPLATES",
    "Source",
    "compile_draft",
    "load_draft",
    "load_source",
    "render",
    "review",
    "scaled",
    "source_of",
    "to_draft",
    "with_keys",
    "with_keys_of",
]

# Loaded on first use, so that naming a market does not load every constraint.
_HOMES = {
    "Source": "loading",
    "TEMPLATES": "templates",
    "compile_draft": "drafts",
    "load_draft": "loading",
    "load_source": "loading",
    "render": "terminal",
    "review": "bundle",
    "scaled": "editing",
    "source_of": "loading",
    "to_draft": "drafts",
    "with_keys": "editing",
    "with_keys_of": "editing",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pakt.drafting' has no attribute {name!r}")
    return getattr(importlib.import_module(f"pakt.drafting.{_HOMES[name]}"), name)
