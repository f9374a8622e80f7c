"""What the host can do to one request. Each function changes `tricks`, and they combine freely."""

from pakt_proto import domains
from pakt_proto.signing import sign_payload
from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_MAINNET, CHAIN_HYPERLIQUID_TESTNET, Signed
from pakt_proto.v1.evidence_pb2 import Evidence, EvidenceNeed, EvidenceQuery
from pakt_proto.v1.proposal_pb2 import Intent
from tests.hostile.deployment import deployments, key_of
from tests.hostile.model.evidence import facts_of


def recent(dice, items):
    """Mostly one of the last few, which have the best chance of being accepted."""
    return dice.choice(items[-dice.choice((2, 4, 16, len(items))) :])


def flip(data, share):
    index = int(share * len(data))
    return data and data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]


def restore_old_state(game, account, dice, tricks):
    tricks.state = recent(dice, game.host.states[account.id][:-1])


def skew_clock(game, account, dice, tricks):
    near, far = (-5_000, -4_500, 4_500, 5_000), (-5_001, 5_001, -20_000, 20_000, 75_000, 86_500_000)
    tricks.skew_ms = dice.choice(near if dice.random() < 0.7 else far)


def drop_messages(game, account, dice, tricks):
    tricks.delivery = dice.choice(("drop", "lose"))


def hold_commits(game, account, dice, tricks):
    tricks.delivery = "hold"


def pick_favourable_evidence(game, account, dice, tricks):
    depth, mark_sign = dice.choice((1, 3, 8, 40)), dice.choice((1, -1))

    def appeal(signed):
        _, facts = facts_of(signed)
        if hasattr(facts, "mark_e8"):
            return mark_sign * facts.mark_e8
        if hasattr(facts, "wallet"):
            return -facts.wallet.nonce
        equity = sum(dex.cross_equity_usd_micro for dex in facts.dexes) + facts.spot_usdc_micro
        return equity + len(facts.orders) - sum(each.value_usd_micro for each in facts.positions)

    tricks.pick = lambda query, known: max(known[-depth:], key=appeal, default=None)


def keep_evidence_too_long(game, account, dice, tricks):
    game.world.now_ms += dice.choice((9_000, 11_000, 26_000, 36_000, 65_000))
    marks_too = dice.random() < 0.4

    def pick(query, known):
        is_mark = EvidenceQuery.FromString(query).HasField("hyperliquid_market")
        return known[-1] if known and (marks_too or not is_mark) else None

    tricks.pick = pick


def _evidence_of_another(game, change, tricks):
    def pick(query, known):
        other = EvidenceQuery.FromString(query)
        change(getattr(other, other.WhichOneof("kind")))
        return game.host.fetch([EvidenceNeed(query=other.SerializeToString())])[0]

    tricks.pick = pick


def mix_accounts(game, account, dice, tricks):
    other = dice.choice([agent.account for agent in game.agents if agent.account is not account])

    def as_other(query):
        if hasattr(query, "user"):
            query.user = other.name.owner
        elif hasattr(query, "wallet"):
            query.wallet = other.key_address

    def move_proposal(batch):
        for step in batch.steps:
            step.account_id = step.proposal.account_id = other.id
            step.sealed_state, step.proposal.pakt_root = (
                game.host.states[other.id][-1],
                other.chain.in_force.root,
            )

    way = dice.randrange(4)
    if way == 0:
        tricks.state = game.host.states[other.id][-1]
    elif way == 1:
        tricks.edit, tricks.deployment = move_proposal, other.deployment
    else:
        _evidence_of_another(game, as_other, tricks)


def mix_networks(game, account, dice, tricks):
    which = dice.choice(("user", "asset"))

    def on_other_network(query):
        if hasattr(query, which):
            query.chain = CHAIN_HYPERLIQUID_MAINNET + CHAIN_HYPERLIQUID_TESTNET - query.chain

    _evidence_of_another(game, on_other_network, tricks)


def mix_deployments(game, account, dice, tricks):
    tricks.deployment = next(each for each in deployments() if each is not account.deployment)
    tricks.state = dice.choice((None, b""))


def edit_evidence(game, account, dice, tricks):
    resign = dice.random() < 0.5

    def enrich(query, known):
        if not known:
            return None
        signed = Signed.FromString(known[-1])
        evidence = Evidence.FromString(signed.payload)
        if evidence.HasField("hyperliquid_account"):
            del evidence.hyperliquid_account.positions[:]
            evidence.hyperliquid_account.dexes[0].cross_equity_usd_micro *= 10
        elif evidence.HasField("hyperliquid_market"):
            evidence.hyperliquid_market.time_ms = game.world.now_ms
        else:
            evidence.ethereum.wallet.finalized_nonce += 100
        signed.payload = evidence.SerializeToString()
        if resign:
            signed.signature = sign_payload(key_of("host"), domains.EVIDENCE, signed.payload)
        return signed.SerializeToString()

    tricks.pick = enrich


def edit_request(game, account, dice, tricks):
    way, share = dice.randrange(6), dice.random()

    def edit(batch):
        step = batch.steps[0]
        proposal = step.proposal
        if way <= 1:
            intent = Intent.FromString(proposal.intent)
            request = getattr(intent, intent.WhichOneof("kind"))
            getattr(request, "terms", request).nonce += 1
            proposal.intent = intent.SerializeToString()
        if way == 1:
            proposal.proposer_signature = b""
        elif way == 2:
            proposal.deadline_ms += 60_000
        elif way == 3:
            proposal.intent = flip(proposal.intent, share)
        elif way == 4:
            step.sealed_state = flip(step.sealed_state, share)
        elif way == 5:
            batch.epoch += 1

    tricks.edit = edit


ALL = {
    restore_old_state: 2,
    skew_clock: 3,
    drop_messages: 1,
    hold_commits: 1.5,
    pick_favourable_evidence: 4.5,
    keep_evidence_too_long: 0.7,
    mix_accounts: 1.5,
    mix_networks: 0.5,
    mix_deployments: 0.5,
    edit_evidence: 0.7,
    edit_request: 1.5,
}
