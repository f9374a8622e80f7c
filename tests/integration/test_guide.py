"""The guides for providers and bots, and the gRPC reference, say what the code does."""

import re
import sys

from pakt_proto.faults import Code, Fault
from pakt_proto.rpc import services
from pakt_service.server import abort
from tests.integration.guides import DOCS, blocks, run_as_user

REFERENCE = (DOCS / "reference/grpc.md").read_text()


def test_the_guides_python_runs(sandbox, tmp_path):
    (tmp_path / "sandbox").symlink_to(sandbox.directory)
    sdk, bot = (
        run_as_user(tmp_path, sys.executable, "-c", source).splitlines()
        for source in [*blocks("integrate.md", "python"), *blocks("bots.md", "python")]
    )
    assert [re.search(r"\w+", line)[0] for line in sdk] == [
        "ACTIVATED",
        "ALLOWED_NOT_SIGNED",
        *["SIGNED_NOT_SUBMITTED"] * 2,
        "REFUSED_NOT_SIGNED",
        "SIGNED_NOT_SUBMITTED",
        "pakt_not_active",
    ]
    assert all("'filled'" in line for line in (sdk[2], bot[0], bot[1]))
    assert bot[2] == "effective_rate_collar 1004000 1050000"


def test_the_fleet_guides_python_runs(sandbox, tmp_path):
    (tmp_path / "sandbox").symlink_to(sandbox.directory)
    [source] = blocks("fleet.md", "python")
    printed = run_as_user(tmp_path, sys.executable, "-c", source)
    assert sandbox.trader.root.hex() in printed and "ACTIVATED" in printed


def test_the_reference_lists_every_rpc():
    assert [name for name in services.PAKT.methods_by_name if f"`{name}`" not in REFERENCE] == []


def test_the_references_faults_are_those_on_the_wire():
    sent = []

    class Context:
        def set_trailing_metadata(self, trailers):
            self.trailers = dict(trailers)

        def abort(self, status, _):
            sent.append((self.trailers["pakt-fault"], status.name, self.trailers["pakt-retry"]))

    for code in Code:
        abort(Context(), Fault(code, ""))
    assert sorted(re.findall(r"^\| `(\w+)` \| `([A-Z_]+)` \| (\w+) \|", REFERENCE, re.M)) == sorted(sent)
