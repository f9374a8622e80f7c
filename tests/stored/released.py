"""The templates of release 0.1.0, which owners have signed."""

import json
from pathlib import Path


def released_draft(name):
    return json.loads((Path(__file__).with_name("templates-0.1.0") / f"{name}.json").read_text())
