"""What a fuzz target is, and where each is defined."""

from importlib import import_module

from pakt_proto.faults import Code, Fault
from tests.fuzz import mutation

TARGETS = {
    "frames": "frames.Frames",
    "decisions": "perpetuals.Decisions",
    "transactions": "ethereum.Transactions",
    "actions": "perpetuals.Actions",
    "calldata": "ethereum.Calldata",
    "intents": "intents.Intents",
    "pakt-bytes": "pakts.PaktBytes",
    "drafts": "pakts.Drafts",
    "agent-configs": "pakts.AgentConfigs",
    "exports": "receipts.Exports",
    "archives": "receipts.Archives",
}


def load(name, directory):
    module, _, kind = TARGETS[name].partition(".")
    return getattr(import_module(f"tests.fuzz.{module}"), kind)(directory)


class Target:
    """One parser. Its keys and its clock are fixed, so a saved input fails again in the same way."""

    # Valid inputs.
    seeds: list[bytes]
    # The only fault with which the parser may turn an input away.
    code = Code.INVALID_REQUEST

    def parse(self, data):
        raise NotImplementedError

    def check(self, data, parsed):
        """Asserts what must hold of an accepted input."""
        raise NotImplementedError

    def mutate(self, random, data):
        return mutation.in_json(random, data, random.choice(self.seeds))

    def run(self, data):
        """Returns a word for each thing that came of the input. Any exception is a finding."""
        try:
            parsed = self.parse(data)
        except Fault as fault:
            assert fault.code == self.code and fault.message, fault
            return ["rejected"]
        return ["accepted", *(self.check(data, parsed) or ())]
