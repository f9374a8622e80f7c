import base64
import json
import random
import sqlite3
from contextlib import closing
from hashlib import sha256

import pytest
from coincurve import PrivateKey

from pakt_attestation import export
from pakt_attestation.forks import Fork
from pakt_attestation.receipts import verify_files, verify_lines
from pakt_attestation.records import Record, Start
from pakt_attestor.witness import open_store
from pakt_attestor.witness.archiving import archive
from pakt_attestor.witness.transfer import backup, restore
from pakt_proto import domains, identity, typed_data
from pakt_proto.faults import Code, Fault
from pakt_proto.receipts import receipt_hash
from pakt_proto.signing import sign_digest, sign_payload
from pakt_proto.v1.pakt_service_pb2 import ListReceiptsResponse
from pakt_proto.v1.receipt_pb2 import SIGNED_NOT_SUBMITTED, Receipt, ReceiptInputs, SignedReceipt
from pakt_simulator.trader import leg
from tests.attestation.receipts_kit import Rig
from tests.kit import BTC, ETH, balanced, call_pakt, run_pakt


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path) as running:
        yield running


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Activated, signed, refused, signed, activated again, signed in a shared batch, and an exit."""
    with Rig(tmp_path_factory.mktemp("history")) as rig:
        trader, other = rig.add_trader(), rig.add_trader()
        assert rig.buy(trader).signed and rig.buy(trader, "0.25").refused
        assert rig.buy(other, "0.25").refused
        assert rig.buy(trader, after_ms=30_000).signed
        rig.activate(trader, balanced(rate_limit={"max_actions": 9}))
        batch = [
            each.account.proposal(each.root, each.order(leg(ETH, "0.01", 3000))) for each in (trader, other)
        ]
        assert all(result.signed for result in rig.connection.propose_batch(batch))
        result = trader.propose(trader.order(leg(BTC, "0.001", 60000, is_buy=False, reduce_only=True)))
        trader.account.record_completion(result.receipt_id, event="close", reason="unsigned words")
        rig.trader, rig.other, rig.lines = trader, other, rig.export(trader)
        yield rig


def verify(trader, lines):
    profile = trader.profile
    return verify_lines(lines, profile.pins, profile.account, profile.key_address)


def failure(trader, lines):
    with pytest.raises(Fault) as caught:
        verify(trader, lines)
    assert caught.value.code == Code.VERIFICATION_FAILED
    return caught.value.message


def command(rig, profile, *arguments, stdin=None):
    return call_pakt("--profile", rig.save(profile), "receipts", *arguments, stdin=stdin)


def write(rig, name, lines):
    (rig.directory / name).write_text("\n".join(lines) + "\n")
    return rig.directory / name


def test_the_commands_export_a_real_sandboxs_chain_and_verify_it_with_no_host(sandbox, tmp_path):
    trader = sandbox.trader
    results = [trader.propose(trader.order(leg(BTC, size, 60000))) for size in ("0.001", "0.25")]
    exported = run_pakt("--profile", sandbox.profile_path, "receipts", "export")
    lines = [json.loads(line) for line in exported.stdout.splitlines()]
    assert [line["status"] for line in lines] == ["ACTIVATED", "SIGNED_NOT_SUBMITTED", "REFUSED_NOT_SIGNED"]
    assert [line["receipt_id"] for line in lines[1:]] == [result.receipt_id for result in results]
    assert (lines[2]["reason"], lines[2]["pakt_root"]) == (results[1].reason, trader.root.hex())

    sandbox.host.stop()
    verifying = ("--profile", sandbox.profile_path, "receipts", "verify", "-")
    done = run_pakt(*verifying, "--json", stdin=exported.stdout)
    [account] = done.json["accounts"]
    assert (done.returncode, account["signed"], account["refused"], account["active"]) == (0, 1, 1, True)
    done = run_pakt(*verifying, stdin=exported.stdout.replace("REFUSED_NOT_SIGNED", "ACTIVATED"))
    assert done.returncode == 1 and "stdin, line 3: status has been edited" in done.stderr
    assert run_pakt(*verifying[:-1], tmp_path / "absent").returncode == 2


def test_a_chain_verifies_and_carries_evidence_once_and_no_annotation(history):
    chain = verify(history.trader, history.lines)
    assert (chain.last.sequence, chain.head.sequence, len(history.lines)) == (7, 7, 7)
    lines = [json.loads(line) for line in history.lines]
    pieces = [piece for line in lines for piece in line.get("evidence", [])]
    assert len(pieces) == len(set(pieces)) > 0
    assert lines[5]["signed_receipt"]["path"]
    assert "unsigned words" not in "".join(history.lines)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_evidence_that_left_the_window_is_written_again(history, monkeypatch, size):
    monkeypatch.setattr(export, "EVIDENCE_WINDOW", size)
    lines = history.export(history.trader)
    assert lines != history.lines
    assert verify(history.trader, lines).last.sequence == 7


def edits(value):
    """Each way to change one part of a JSON value."""
    if isinstance(value, dict):
        yield {**value, "note": "x"}
        for key, member in value.items():
            yield {name: kept for name, kept in value.items() if name != key}
            yield from ({**value, key: edited} for edited in (None, *edits(member)))
    elif isinstance(value, list):
        yield from (value[1:], value + value[:1], {})
        for index, member in enumerate(value):
            yield from ([*value[:index], edited, *value[index + 1 :]] for edited in edits(member))
    elif isinstance(value, int):
        yield from (value + 1, float(value), str(value), True)
    else:
        yield from (value + " ", value + "AAAA", 0, [value])
        for index in {0, len(value) // 2, len(value.rstrip("=")) - 1} if value else ():
            # The next letter may differ only in bits that base64 ignores.
            yield value[:index] + chr(ord(value[index]) + 1) + value[index + 1 :]


def test_any_edit_to_any_field_fails_and_names_its_line(history):
    """An activation with the deployment, a refusal, and a signature from a shared batch with the head."""
    trader, count = history.other, 0
    original = history.export(trader)
    assert verify(trader, original).last.sequence == 3 and json.loads(original[2])["signed_receipt"]["path"]
    for index, line in enumerate(original):
        for edited in edits(json.loads(line)):
            lines = [*original[:index], json.dumps(edited), *original[index + 1 :]]
            assert f"line {index + 1}: " in failure(trader, lines), edited
            count += 1
    assert count > 400


def test_a_repeated_key_fails(history):
    lines = [*history.lines]
    lines[2] = '{"status": "SIGNED_NOT_SUBMITTED", ' + lines[2][1:]
    assert "line 3: the line has a key twice" in failure(history.trader, lines)


@pytest.mark.parametrize("index", range(7))
def test_a_dropped_duplicated_or_moved_line_fails(history, index):
    trader, lines = history.trader, history.lines
    assert f"line {min(index + 1, 6)}: " in failure(trader, lines[:index] + lines[index + 1 :])
    assert f"line {index + 2}: " in failure(trader, lines[: index + 1] + lines[index:])
    assert f"line {max(index, 1)}: " in failure(trader, lines[:index])
    swapped = [*lines]
    swapped[index - 1], swapped[index] = lines[index], lines[index - 1]
    assert f"line {max(index, 1)}: " in failure(trader, swapped)


def test_moving_the_deployment_or_the_head_does_not_hide_a_dropped_end(history):
    lines = [json.loads(line) for line in history.lines]
    headless = [lines[1] | {"deployment": lines[0]["deployment"]}, *lines[2:]]
    assert "receipts 1 to 1 come before this" in failure(history.trader, map(json.dumps, headless))
    tailless = [*lines[:5], lines[5] | {"head": lines[6]["head"]}]
    assert "head names receipt 7" in failure(history.trader, map(json.dumps, tailless))
    bare = {"version": 1, "deployment": lines[0]["deployment"], "head": lines[6]["head"]}
    assert "receipts 1 to 7 come before this" in failure(history.trader, [json.dumps(bare)])


def test_a_file_as_people_save_it_verifies(history):
    resaved = [json.dumps(json.loads(line), sort_keys=True, ensure_ascii=False) for line in history.lines]
    path = history.directory / "resaved.jsonl"
    path.write_bytes("\r\n\r\n".join(resaved).encode("utf-8-sig"))
    assert "Verified 7 receipts" in command(history, history.trader.profile, "verify", path).stdout
    assert verify(history.trader, path.read_bytes().splitlines()).last.sequence == 7


def test_malformed_input_fails_cleanly(history):
    for junk in (b"", b"\xff\xfe", b"[]", b"{}", b"[" * 100_000, b"9" * 5000, b'{"version": 1}', b"NaN"):
        assert "line 1: " in failure(history.trader, [junk])
    rng = random.Random(1)
    for _ in range(60):
        lines = [json.loads(line) for line in history.lines]
        line = rng.choice(lines)
        holder, key = rng.choice([(line, "inputs"), (line["signed_receipt"], "receipt")])
        data = bytearray(base64.b64decode(holder[key]))
        data[rng.randrange(len(data))] ^= rng.randrange(1, 256)
        holder[key] = base64.b64encode(data).decode()
        assert f"line {line['sequence']}: " in failure(history.trader, map(json.dumps, lines))


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        ({"deployment_id": None}, 2, "no deployment_id"),
        ({"deployment_id": bytes(32)}, 1, "not the pinned one"),
        ({"witness_key": PrivateKey().public_key.format()}, 1, "witness key"),
        ({"environment": "sgx", "simulated_root": None, "owner_key": None}, 1, "accepts only sgx"),
        ({"label": "other"}, 1, "not of the profile's"),
        ({"key_address": bytes([1] * 20)}, 1, "the activation names the key"),
        ({"owner": None}, 0, ""),
    ],
)
def test_the_file_must_match_the_profile(history, change, status, cause):
    done = command(
        history, history.trader.profile.changed(**change), "verify", "-", stdin="\n".join(history.lines)
    )
    assert done.returncode == status and cause in done.stderr


def forged(rig, sequence, change):
    """The chain up to a receipt that the deployment's own key signs after `change`."""
    records = [item for _, item in export.export_items(rig.lines) if isinstance(item, Record)]
    receipt = Receipt.FromString(records[sequence - 1].signed.receipt)
    inputs = ReceiptInputs.FromString(records[sequence - 1].inputs)
    change(receipt, inputs)
    encoded_inputs = inputs.SerializeToString()
    receipt.inputs_hash = sha256(encoded_inputs).digest()
    encoded = receipt.SerializeToString()
    signature = sign_payload(rig.keys.signing_key, domains.RECEIPT_ROOT, receipt_hash(encoded))
    signed = SignedReceipt(receipt=encoded, signature=signature)
    last = records[sequence - 1]._replace(signed=signed, inputs=encoded_inputs)
    items = [Start(rig.keys.deployment, is_archive=True), *records[: sequence - 1], last]
    return verify_files([("forged", enumerate(items))], rig.profile.pins)


@pytest.mark.parametrize(
    ("sequence", "field", "value", "cause"),
    [
        (3, "receipt.outcome.status", SIGNED_NOT_SUBMITTED, "should have been REFUSED_NOT_SIGNED"),
        (3, "receipt.outcome.retry_after_ms", 5, "in its retry_after_ms"),
        (3, "receipt.outcome.signature", bytes(65), "in its signature"),
        (3, "violation.actual", "1", "in its violations"),
        (2, "receipt.outcome.signature", b"", "the Pakt allows the action"),
        (2, "receipt.outcome.signature", sign_digest(PrivateKey(), bytes(32)), "not the account key's"),
        (2, "receipt.outcome.digest", bytes(32), "in its digest"),
        (2, "receipt.outcome.submission", "{}", "in its submission"),
        (2, "receipt.previous", bytes(32), "does not link"),
        (2, "receipt.time_ms", 1, "time is before"),
        (2, "receipt.epoch", 1, "epoch is before"),
        (2, "receipt.epoch", 2**63, "before the receipt's epoch began"),
        (2, "receipt.request_hash", bytes(32), "request hash"),
        (2, "receipt.pakt_root", bytes(32), "not that of the Pakt in force"),
        (2, "receipt.deployment_id", bytes(32), "another deployment"),
        (3, "inputs.usage", b"", "starting usage"),
        (5, "inputs.usage", b"", "starting usage"),
        (2, "inputs.evidence_ids", b"", "does not support a decision"),
        (2, "inputs.proposal.proposer_signature", b"", "not signed by the proposer"),
        (2, "inputs.proposal.account_id", bytes(32), "another account"),
        (1, "inputs.activation.proposer", bytes([1] * 20), "not signed by the owner"),
        (1, "inputs.activation.canonical_ssz", b"", "canonical_ssz"),
        (1, "inputs.proposal.deadline_ms", 1, "does not start with the owner's activation"),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else None,
)
def test_a_wrong_receipt_fails_though_the_deployment_signed_it(history, sequence, field, value, cause):
    def change(receipt, inputs):
        root, *path, name = field.split(".")
        holder = (
            receipt.outcome.violations[0]
            if root == "violation"
            else {"receipt": receipt, "inputs": inputs}[root]
        )
        for step in path:
            holder = getattr(holder, step)
        setattr(holder, name, value)

    with pytest.raises(Fault, match=f"forged, {sequence}: .*{cause}"):
        forged(history, sequence, change)


def test_an_activation_that_todays_enclave_refuses_fails_though_both_signed_it(history):
    trader = history.trader
    first, *_, before, _, _, _ = trader.account.receipts()
    used_token = ReceiptInputs.FromString(first.record.inputs).activation.token

    def verify_with(edit):
        def change(receipt, inputs):
            edit(receipt, inputs.activation)
            arguments = (history.keys.id, "simulated", trader.account.id, inputs.activation)
            inputs.activation.owner_signature = trader.sign(typed_data.activation(*arguments))
            receipt.request_hash = identity.activation_request_hash(*arguments)

        return forged(history, 5, change)

    assert verify_with(lambda _, activation: setattr(activation, "token", bytes(32)))
    for cause, edit in [
        ("is not the Pakt's text", lambda _, activation: activation.limits.pop()),
        ("has no token", lambda _, activation: activation.ClearField("token")),
        ("token was used by an earlier one", lambda _, activation: setattr(activation, "token", used_token)),
        ("time is before", lambda receipt, _: setattr(receipt, "time_ms", before.receipt.time_ms - 10_000)),
    ]:
        with pytest.raises(Fault, match=f"forged, 5: .*{cause}"):
            verify_with(edit)


def test_a_refusal_in_another_releases_words_verifies(history):
    def reword(receipt, _):
        receipt.outcome.reason = receipt.outcome.violations[0].message = "Too much."

    [chain] = forged(history, 3, reword)
    assert chain.last.outcome.reason == "Too much."


def test_an_export_ends_at_its_signed_head_while_the_chain_grows(rig):
    trader = rig.add_trader()
    rig.buy(trader), rig.buy(trader)

    def growing():
        for page in trader.account.receipt_pages(with_evidence=True, page_size=2):
            yield page
            rig.buy(trader)

    assert verify(trader, rig.export(trader, growing())).head.sequence == 3
    assert len(rig.export(trader)) == 4


def test_an_export_notices_withheld_pages(history):
    pages = list(history.trader.account.receipt_pages(with_evidence=True, page_size=3))
    with pytest.raises(Fault, match="stopped before receipt 7"):
        history.export(history.trader, pages[:2])
    with pytest.raises(Fault, match="receipt 4 was archived meanwhile, or withheld"):
        history.export(history.trader, pages[::2])


def test_a_host_cannot_hide_the_last_receipts_behind_an_old_head(rig):
    trader = rig.add_trader()
    [old] = trader.account.receipt_pages(with_evidence=True)
    assert rig.buy(trader, after_ms=5001).signed
    rig.lies["ListReceipts"] = lambda _: ListReceiptsResponse(page=old)
    done = command(rig, trader.profile, "export")
    assert (done.returncode, done.stdout) == (1, "") and "may hide later receipts" in done.stderr


def test_a_cloned_witness_store_leaves_proof_of_a_fork(rig):
    trader = rig.add_trader()
    rig.buy(trader)
    with (
        closing(sqlite3.connect(rig.directory / "witness.db")) as original,
        closing(sqlite3.connect(rig.directory / "clone.db")) as clone,
    ):
        original.backup(clone)
    one, first = rig.buy(trader).receipt_id, rig.export(trader)
    rig.use_store(open_store(rig.directory / "clone.db", rig.clock))
    other, second = rig.buy(trader).receipt_id, rig.export(trader)
    assert verify(trader, first).last_id == one != other == verify(trader, second).last_id

    done = command(rig, trader.profile, "verify", write(rig, "a", first), write(rig, "b", second), "--json")
    assert done.returncode == 1 and done.json["fork"]["receipt_ids"] == [one, other]
    for lines in (first + second, first + second[2:], [first[0], first[2], *second[1:]]):
        with pytest.raises(Fork, match=f"proof of a fork: {one} and {other}"):
            verify(trader, lines)


def test_a_restored_store_is_a_new_epoch_and_no_fork(rig):
    trader = rig.add_trader()
    backup(rig.store, rig.directory / "backup")
    rig.buy(trader)
    before = rig.export(trader)
    rig.use_store(restore(rig.directory / "backup", rig.directory / "restored.db", rig.clock))
    rig.activate(trader, balanced())
    rig.buy(trader)
    after = rig.export(trader)
    assert verify(trader, after).last.epoch > verify(trader, before).last.epoch
    done = command(rig, trader.profile, "verify", write(rig, "a", before), write(rig, "b", after))
    assert (
        done.returncode == 1 and "b, line 2: an earlier file has receipt 2 from another epoch" in done.stderr
    )


def test_archives_and_an_export_of_the_rest_verify_as_one_chain(rig):
    trader, other = rig.add_trader(), rig.add_trader()
    rig.buy(trader), rig.buy(other)
    early = write(rig, "early", rig.export(trader))
    [first] = archive(rig.store, rig.directory / "archives", rig.now_ms + 1)
    nothing_left = write(rig, "nothing", rig.export(trader))
    rig.buy(trader), rig.buy(trader)
    [second] = archive(rig.store, rig.directory / "archives", rig.now_ms)
    exported = command(rig, trader.profile, "export")
    assert "needs their archives" in exported.stderr
    rest = write(rig, "rest", exported.stdout.splitlines())

    def verified(*files, profile=trader.profile):
        accounts = command(rig, profile, "verify", *files, "--json").json["accounts"]
        return [(each["receipts"], bool(each["complete_as_of"])) for each in accounts]

    assert verified(first.path, second.path, rest) == [(4, True)]
    assert verified(early, first.path, second.path) == [(3, False)]
    assert verified(first.path, nothing_left) == [(2, True)]
    assert verified(first.path, profile=rig.profile) == [(2, False), (2, False)]

    done = command(rig, trader.profile, "verify", first.path, rest)
    assert (
        done.returncode == 1
        and "receipts 3 to 3 come before this" in done.stderr
        and "archives" in done.stderr
    )
    damaged = rig.directory / "damaged"
    damaged.write_bytes(first.path.read_bytes()[:-4])
    done = command(rig, trader.profile, "verify", damaged)
    assert done.returncode == 1 and "cut short" in done.stderr
