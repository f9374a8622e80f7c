"""What the host, or a page that it serves, does with the owner's activations and disables."""

from pakt_proto.v1.consent_pb2 import Activation
from tests.hostile import pakts, tricks
from tests.hostile.host import Tricks
from tests.hostile.moves.registry import IDLE, move
from tests.hostile.owner import PROPOSERS, address_named
from tests.hostile.tricks import recent


def _deliver(game, account, activation):
    game.host.carry([(account, {"activation": activation})], Tricks())


@move(0.3)
def replay_activation(game, dice):
    """A withheld one too, and sometimes with the host as its proposer or on an old state."""
    (account, signed), trickery = recent(dice, game.activations), Tricks()
    activation = Activation.FromString(signed.SerializeToString())
    way = dice.randrange(6)
    if way == 0:
        activation.proposer = dice.choice((address_named("host"), b""))
    elif way == 1:
        activation.signed_at_ms = game.world.now_ms
    elif way == 2:
        tricks.restore_old_state(game, account, dice, trickery)
    game.host.carry([(account, {"activation": activation})], trickery)


@move(0.4)
def withhold_activation(game, dice):
    """Until some later move, or until the owner has disabled it, replaced it, or forgotten it."""
    account = game.pick_agent(dice).account
    withheld = game.activate(account, account.pakt, dice.choice(PROPOSERS), withhold=True)
    way = dice.choices(("later", "disabled", "replaced", "forgotten"), (2, 3, 3, 1))[0]
    if way == "disabled":
        account.sign_disable()()
    elif way == "replaced":
        game.activate(account, account.pakt, dice.choice(PROPOSERS))
    elif way == "forgotten":
        game.world.now_ms += 3_610_000
    if way != "later":
        _deliver(game, account, withheld)


@move(0.2)
def date_activation_ahead(game, dice):
    """It is tried at once, and again when its date has come, though the owner has disabled twice by then."""
    account = game.pick_agent(dice).account
    ahead_ms = dice.choices((20_000, 7_200_000, 30 * 86_400_000), (8, 1, 0.3))[0]
    dated = game.activate(account, account.pakt, dice.choice(PROPOSERS), ahead_ms=ahead_ms)
    for _ in range(2):
        account.sign_disable()()
    game.world.now_ms += ahead_ms
    _deliver(game, account, dated)


@move(0.2)
def show_other_limits(game, dice):
    account = game.pick_trader(dice).account
    game.activate(account, account.pakt, dice.choice(PROPOSERS), shown=dice.choice(pakts.NAMES))


@move(0.1)
def name_another_key(game, dice):
    account = game.pick_trader(dice).account
    game.activate(
        account, account.pakt, dice.choice(PROPOSERS), wrong_key=dice.choice(("agent_key", "master_key"))
    )


@move(0.15)
def withhold_disable(game, dice):
    game.disables.append(game.pick_agent(dice).account.sign_disable())


@move(0.3)
def deliver_old_disable(game, dice):
    return dice.choice(game.disables)() if game.disables else IDLE
