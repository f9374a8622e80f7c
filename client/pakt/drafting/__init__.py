"""From a template, draft or agent config to a Pakt, its root and the review that its owner reads.

The market registry, which needs an HTTP client, is `pakt.drafting.registry.Registry`.
"""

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
