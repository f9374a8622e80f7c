"""Finding the draft that a name or a file stands for."""

from pakt.drafting.templates import TEMPLATES, template
from pakt.drafting.values import Json
from pakt.inputs import read_json


def load_draft(file_or_template: str, registry: None = None) -> Json:
    if file_or_template in TEMPLATES:
        return template(file_or_template)
    draft: Json = read_json(file_or_template)
    return draft
