"""From a template, draft or agent config to a Pakt, its root and the review that its owner reads."""

from pakt.drafting.drafts import compile_draft, to_draft
from pakt.drafting.editing import scaled, with_keys
from pakt.drafting.loading import load_draft
from pakt.drafting.templates import TEMPLATES

__all__ = ["TEMPLATES", "compile_draft", "load_draft", "scaled", "to_draft", "with_keys"]
