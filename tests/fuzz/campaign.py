"""One target under atheris: python -m tests.fuzz.campaign TARGET DIRECTORY [LIBFUZZER_FLAG]..."""

import json
import sys
import time
from collections import Counter
from pathlib import Path
from random import Random

import atheris

_OURS = ["pakt", "pakt_attestation", "pakt_enclave", "pakt_proto"]


def main(name, directory, *flags):
    directory, outcomes, reported_at = Path(directory), Counter(), 0
    with atheris.instrument_imports(include=_OURS):
        from tests.fuzz.target import load

        target = load(name, directory)
    corpus = directory / "corpus"
    corpus.mkdir()
    for index, seed in enumerate(target.seeds):
        (corpus / f"seed-{index}").write_bytes(seed)

    def run(data):
        nonlocal reported_at
        outcomes.update(target.run(data))
        # libFuzzer ends the process without running Python's exit handlers.
        if time.monotonic() > reported_at + 1:
            reported_at = time.monotonic()
            (directory / "outcomes.json").write_text(json.dumps(outcomes))

    def mutate(data, max_size, seed):
        random = Random(seed)
        if random.random() < 0.2:
            return atheris.Mutate(data, max_size)
        return target.mutate(random, data)[:max_size]

    atheris.Setup([name, *flags, str(corpus)], run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
