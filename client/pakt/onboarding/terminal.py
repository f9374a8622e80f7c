"""Talking to the owner on stderr, which leaves stdout to a command's result."""

import sys

from pakt_proto.faults import invalid


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def agrees(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.buffer.readline()
    if not sys.stdin.isatty():
        say("")
    return answer.strip().lower() in (b"y", b"yes")


def confirm(question: str) -> None:
    if not agrees(question):
        raise invalid("not confirmed, so it was not signed: answer y, or pass --yes")
