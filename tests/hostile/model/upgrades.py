"""Which code may hold a deployment's seed and decide: each step waits a whole delay on live code."""

from tests.hostile.model.broken import require


class Upgrades:
    def __init__(self, first_measurement, delay_ms, now_ms, tally):
        self._delay_ms, self._tally = delay_ms, tally
        self.live, self._live_since_ms = first_measurement, now_ms
        self._retired = set()
        # By (source, target).
        self._announced_ms = {}

    def announced(self, source, target, now_ms):
        self._announced_ms.setdefault((source, target), now_ms)

    def shown(self, moves):
        """The witness's status must tell owners of every upgrade that could still happen."""
        pending = {move for move in self._announced_ms if self._retired.isdisjoint(move)}
        require(pending <= moves, 6, "hidden upgrade", "the status leaves out {}", pending - moves)

    def handed_over(self, donor, newcomer, now_ms):
        is_replica = donor == newcomer and donor not in self._retired
        allowed = is_replica or (donor == self.live and self._is_due(newcomer, now_ms))
        require(allowed, 6, "handover", "the seed went from {} to {}", donor[:1], newcomer[:1])

    def batch_arrives(self, measurement, now_ms):
        if self._is_due(measurement, now_ms):
            self._retired.add(self.live)
            self.live, self._live_since_ms = measurement, now_ms
            self._tally["reached", "upgraded"] += 1
            self._tally["reached", "upgraded twice"] += len(self._retired) > 1

    def decided(self, measurement):
        require(
            measurement == self.live,
            3,
            "live code",
            "{} decided while {} is live",
            measurement[:1],
            self.live[:1],
        )

    def _is_due(self, target, now_ms):
        announced_ms = self._announced_ms.get((self.live, target))
        if announced_ms is None or target in self._retired:
            return False
        return now_ms >= max(announced_ms, self._live_since_ms) + self._delay_ms
