# Beside the six promises: the enclave refuses only for cause, and an honest exit is always decided.
LIVENESS = "liveness"
PROMISES = {
    1: "no blind signature",
    2: "limits hold jointly",
    3: "no rollback",
    4: "nothing released is unrecorded",
    5: "exact retry, same answer",
    6: "keys stay inside",
    LIVENESS: "the way out is open",
}
# How far the time of a decision may be from the true one.
CLOCK_TOLERANCE_MS = 5_000


class Broken(AssertionError):
    """`rule` names the check, so that shrinking and mutants can tell one failure from another."""

    def __init__(self, promise, rule, detail):
        super().__init__(f"promise {promise} ({PROMISES[promise]}), {rule}: {detail}")
        self.rule = rule


def require(holds, promise, rule, detail, *values):
    if not holds:
        raise Broken(promise, rule, detail.format(*values))
