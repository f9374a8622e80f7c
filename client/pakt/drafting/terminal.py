"""The review bundle as text for a terminal."""

import textwrap

from pakt.drafting.examples import FAULT, REFUSED, SIGNED
from pakt.drafting.values import Json
from pakt_proto.faults import printable

_WIDTH = 100
_VERDICTS = {SIGNED: "signed", REFUSED: "refused", FAULT: "fault"}
_CHANGES = {
    "unmanaged": ("WHAT THE AGENT COULD NO LONGER MANAGE", "!"),
    "looser": ("LOOSER THAN BEFORE", "+"),
    "tighter": ("TIGHTER THAN BEFORE", "-"),
    "other": ("ALSO CHANGES", "*"),
}


def render(bundle: Json, *, examples: bool = True, full: bool = True) -> str:
    """Without `full`, only the headline, the changes and the warnings."""
    summary = bundle["summary"]
    sections = {
        "IN SHORT": [_wrap(f"  {row['label']:<17}", row["text"]) for row in summary["headline"]],
        **_changes(summary["change"]),
        **(_details(bundle, examples=examples) if full else {}),
        "WARNINGS": [_wrap("  ! ", line) for line in summary["warnings"]],
    }
    blocks = ["\n".join([heading, *lines]) for heading, lines in sections.items() if lines]
    if not full:
        blocks.append("Add --full for every rule, with examples.")
    return "\n\n".join([*blocks, f"Pakt root: {bundle['pakt_root']}"])


def _changes(change: Json | None) -> dict[str, list[str]]:
    if change is None:
        return {}
    return {
        heading: [_wrap(f"  {mark} ", line) for line in change[key]]
        for key, (heading, mark) in _CHANGES.items()
    }


def _details(bundle: Json, *, examples: bool) -> dict[str, list[str]]:
    summary = bundle["summary"]
    return {
        "MOST YOU CAN LOSE": [_wrap("  * ", line) for line in summary["max_loss"].splitlines()],
        "ALLOWED (within every other limit)": [_wrap("  + ", line) for line in summary["allowed"]],
        "NOT ALLOWED": [_wrap("  - ", line) for line in summary["not_allowed"]],
        "EXAMPLES (made-up accounts and prices, judged by the enclave's evaluator)": [
            _example(example) for example in bundle["examples"] if examples
        ],
    }


def _example(example: Json) -> str:
    text = example["description"]
    if scope := example["scope"]:
        asset = scope["asset"]
        text += f" (asset {asset['index']})" if "index" in asset else f" (token {asset['address']})"
    if example["binds_first"]:
        text += f": another limit binds first ({', '.join(example['binds_first'])})"
    return _wrap(f"  {_VERDICTS[example['verdict']]:<9}{example['constraint']:<23}", text)


def _wrap(prefix: str, text: str) -> str:
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=prefix,
        subsequent_indent=" " * len(prefix),
        break_long_words=False,
        break_on_hyphens=False,
    )
