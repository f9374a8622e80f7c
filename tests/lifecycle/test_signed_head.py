"""What a host says of an account is checked with the witness, which also records exports and disables."""

import pytest

from pakt import owner, timeline
from pakt.mcp.server import tools_for
from pakt.mcp.session import Session
from pakt.onboarding.pakts import active_pakt
from pakt_proto.faults import Code, Fault
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1.enclave_pb2 import AccountCreation, EnclaveRequest
from pakt_simulator.sandbox import Sandbox
from tests.kit import minimal, run_pakt
from tests.lifecycle.lifecycle_kit import buy, export_request, lying_host, page_view, served_by
from tests.operations.operations_kit import code_of, eventually
from tests.owner.owner_kit import pakt, saved
from tests.postgres import running_postgres


@pytest.fixture
def host(sandbox):
    with lying_host(sandbox) as lying:
        yield lying


def freeze(host, name, call):
    """From now on the host repeats the answer that it gives during this call."""
    answers = []

    def first_answer(request):
        if not answers:
            answers.append(getattr(host.honest, name)(request))
        return answers[0]

    host.lies[name] = first_answer
    call()


def deny(code):
    def lie(request):
        raise Fault(code, "there is none")

    return lie


def assert_not_believed(sandbox, deceived, cause, status="unknown"):
    with pytest.raises(Fault, match=f"verification_failed: .*{cause}"):
        active_pakt(deceived.account)
    assert page_view(deceived.profile, sandbox.clock)["status"] == status


@pytest.mark.parametrize("since", ["replaced", "activated again without a proposer", "disabled"])
def test_an_older_pakt_is_not_believed_even_with_the_head_of_its_time(sandbox, host, since):
    trader = sandbox.add_trader()
    deceived = served_by(host, sandbox, trader)
    freeze(host, "GetExecutionContext", deceived.account.context)
    old_head = host.honest.ListReceipts(
        rpc.ListReceiptsRequest(selection={"account_id": trader.account.id, "challenge": bytes(32)})
    )
    if since == "disabled":
        trader.disable()
    elif since == "replaced":
        trader.activate(minimal())
    else:
        canonical_ssz = trader.account.context().activation.canonical_ssz
        owner.activate(trader.account, canonical_ssz, None, trader.sign)
    if since == "disabled":
        # The page has that from the witness, whatever the host says.
        assert_not_believed(sandbox, deceived, "none is", status="disabled")
    else:
        assert_not_believed(sandbox, deceived, trader.root.hex())
    host.lies["ListReceipts"] = lambda _: old_head
    assert_not_believed(sandbox, deceived, "head is replayed")


def test_that_no_pakt_is_active_is_believed_only_from_the_witness(sandbox, host):
    trader = sandbox.add_trader(None)
    deceived = served_by(host, sandbox, trader)
    assert page_view(deceived.profile, sandbox.clock)["status"] == "inactive"
    trader.activate(minimal())
    host.lies["GetExecutionContext"] = deny(Code.PAKT_NOT_ACTIVE)
    assert_not_believed(sandbox, deceived, trader.root.hex())
    for code in (Code.NOT_FOUND, Code.PAKT_NOT_ACTIVE):
        host.lies["ListReceipts"] = deny(code)
        assert_not_believed(sandbox, deceived, "no signed head")

    def another_accounts_head(request):
        request.selection.account_id = bytes(32)
        return host.honest.ListReceipts(request)

    host.lies["ListReceipts"] = another_accounts_head
    assert_not_believed(sandbox, deceived, "for another account")


def test_an_activation_between_the_two_answers_is_no_lie(sandbox, host):
    trader = sandbox.add_trader()

    def activate_first(request):
        del host.lies["ListReceipts"]
        trader.activate(minimal())
        return host.honest.ListReceipts(request)

    host.lies["ListReceipts"] = activate_first
    assert active_pakt(served_by(host, sandbox, trader).account).root == trader.root


@pytest.mark.parametrize("hidden", [0, 1, 3])
def test_the_timeline_notices_a_receipt_that_the_host_leaves_out(sandbox, host, hidden):
    trader = sandbox.add_trader(minimal())
    for _ in range(3):
        buy(trader)

    def hide(request):
        response = host.honest.ListReceipts(request)
        if response.page.records:
            del response.page.records[hidden]
        return response

    host.lies["ListReceipts"] = hide
    with pytest.raises(Fault, match=f"left out receipt {4 - hidden}"):
        timeline.events(served_by(host, sandbox, trader).account)


def test_a_host_cannot_get_an_export_from_the_enclave_alone(sandbox):
    trader = sandbox.add_trader()
    request = export_request(trader)
    with sandbox.home.opened() as (enclave, _):
        creation = AccountCreation(account=request.account, export=request.export)
        answer = enclave.call(EnclaveRequest(create_account=creation))
    assert answer.WhichOneof("kind") == "batch"
    assert request.export.recipient_key not in answer.SerializeToString()
    assert timeline.events(trader.account) == []

    for _ in range(3):
        sandbox.connection.host.CreateAccount(request)
    [event] = trader.account.head(event_limit=10).events
    assert (event.key_export, event.number, event.after_sequence) == (request.export, 1, 1)


def test_exports_and_disables_are_on_every_timeline_and_outlive_the_store(tmp_path):
    with Sandbox(tmp_path / "sandbox") as sandbox, running_postgres() as postgres:
        trader = sandbox.add_trader(kind="wallet")
        buy(trader)
        disable, message = owner.prepare_disable(trader.profile, clock=sandbox.clock)
        disable.owner_signature = trader.sign(message)
        for _ in range(2):
            owner.submit_disable(trader.profile, disable)
        owner.export_key(trader.account, trader.sign)
        profile = saved(trader.profile, tmp_path)

        with Session(trader.profile, sandbox.clock) as session:
            from_mcp = tools_for(session).call("get_timeline", {}).structured_content["events"]
        assert [event["event"] for event in from_mcp] == ["export", "disable", "open", "export"]
        assert pakt(sandbox, profile, "timeline", "--json").json["events"] == from_mcp
        on_page = page_view(trader.profile, sandbox.clock)["timeline"]
        assert [row["title"] for row in on_page if row["label"] != "Filled"] == [
            each["action"] for each in from_mcp
        ]
        assert "key was exported" in pakt(sandbox, profile, "timeline", "--limit", 1).stdout
        events = list(trader.account.head(event_limit=10).events)
        assert events[1].disable == disable

        def store(*arguments):
            assert run_pakt("store", *arguments, command=sandbox.command).returncode == 0

        def assert_kept_in(location):
            flags = ["--store", location, "--listen", sandbox.attestor.address]
            sandbox.attestor = sandbox.start_attestor("attestor", *flags)
            eventually(lambda: code_of(trader.account.head) == "ok")
            assert list(trader.account.head(event_limit=10).events) == events
            assert [event["event"] for event in timeline.events(trader.account)] == [
                "export",
                "disable",
                "export",
            ]
            sandbox.attestor.stop()

        sandbox.attestor.stop()
        with pytest.raises(Fault, match="unavailable"):
            owner.export_key(trader.account, trader.sign)
        first, url = sandbox.directory / "attestor/witness.db", postgres.new_url()
        store("archive", first, tmp_path / "archives", "--older-than-days", 0)
        store("move", first, url)
        assert_kept_in(url)
        store("backup", url, tmp_path / "backup")
        store("restore", tmp_path / "backup", tmp_path / "restored.db")
        assert_kept_in(tmp_path / "restored.db")
