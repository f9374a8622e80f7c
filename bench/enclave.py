"""The enclave alone: a frame in, a sealed commit out."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from bench import baselines, frames
from bench.frames import BATCH, Recording
from bench.report import Row
from bench.timing import Times, interleaved
from pakt_enclave.enclave import Enclave
from pakt_enclave.platform.simulated import SimulatedPlatform, source_measurement
from pakt_host import gramine
from pakt_host.supervisor import EnclaveProcess, unwrap
from pakt_proto.v1.enclave_pb2 import EnclaveRequest
from pakt_proto.wire import read_frame, write_frame

_COUNT = 1024
_SCENARIOS = {
    "decision": (frames.decision, _COUNT),
    "decision_fresh": (frames.decision_fresh, _COUNT),
    "decision_batched": (frames.decision_batched, 2 * _COUNT),
    "decision_large": (frames.decision_large, 200),
    "decision_ethereum": (frames.decision_ethereum, 256),
}
Handle = Callable[[bytes], bytes]


def measure(directory: Path, seed: int, *, under_gramine: bool) -> dict[str, Row]:
    """Under Gramine the times include the pipe to the enclave's process."""
    recordings = frames.record(_SCENARIOS, directory, seed)
    replies: list[bytes] = []
    with ExitStack() as stack:
        calls = {}
        for name, recording in recordings.items():
            handle = (
                _piped(stack, recording)
                if under_gramine
                else Enclave(SimulatedPlatform(recording.platform)).handle
            )
            unwrap(handle(EnclaveRequest(open_deployment=recording.sealed_seed).SerializeToString()))
            for frame in recording.warm_up:
                handle(frame)
            calls[name] = [partial(_keep, replies, handle, frame) for frame in recording.frames]
        unchecked = {
            "sdk": baselines.sdk_signatures(seed, _COUNT),
            "ows": baselines.ows_signatures(directory, seed, _COUNT),
        }
        times = interleaved(calls | unchecked, {"decision_batched": 1})
    assert all(
        batch.sealed_commits and not batch.results for batch in (unwrap(each).batch for each in replies)
    )
    times["decision_batched"] = Times(*(each / BATCH for each in times["decision_batched"]))
    against = dict.fromkeys(_SCENARIOS, "decision") | {
        "decision": "sdk",
        "decision_fresh": "sdk",
        "decision_batched": "ows",
    }
    return {name: Row.of(times[name], times[baseline]) for name, baseline in against.items()}


def _keep(replies: list[bytes], handle: Handle, frame: bytes) -> None:
    replies.append(handle(frame))


def _piped(stack: ExitStack, recording: Recording) -> Handle:
    launch = gramine.simulated_launch(recording.platform, source_measurement())
    process = stack.enter_context(closing(EnclaveProcess(launch))).process

    def handle(frame: bytes) -> bytes:
        assert process.stdin and process.stdout
        write_frame(process.stdin, frame)
        return read_frame(process.stdout)

    return handle
