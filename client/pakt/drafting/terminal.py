"""The review bundle as text for a terminal."""

import textwrap

from pakt.drafting.examples import FAULT, REFUSED, SIGNED
from pakt.drafting.values import Json
from pakt_proto.faults import printable

_WIDTH = 100
_VERDICTS = {SIGNED: "signed", REFUSED: "refused", FAULT: "fault"}


def render(bundle: Json, *, examples: bool = True) -> str:
    summary = bundle["summary"]
    sections = {
        "MOST YOU CAN LOSE": [_wrap("  * ", line) for line in summary["max_loss"].splitlines()],
        "ALLOWED (within every other limit)": [_wrap("  + ", line) for line in summary["allowed"]],
        "NOT ALLOWED": [_wrap("  - ", line) for line in summary["not_allowed"]],
        "EXAMPLES (made-up accounts and prices, judged by the enclave's evaluator)": [
            _example(example) for example in bundle["examples"] if examples
        ],
        "WARNINGS": [_wrap("  ! ", line) for line in summary["warnings"]],
    }
    blocks = ["\n".join([heading, *lines]) for heading, lines in sections.items() if lines]
    return "\n\n".join([*blocks, f"Pakt root: {bundle['pakt_root']}"])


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
