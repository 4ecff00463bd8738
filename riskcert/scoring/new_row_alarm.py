"""A second alarm, on first visits alone, as a replay buffer's low losses would drown the first."""

from typing import Any

from riskcert.monitor import UNKNOWN_LOSS, RiskMonitor
from riskcert.monitor.alarm import AlarmRule

_SHARE = 0.01  # of δ, which the first alarm leaves unspent; see docs/proofs.md


def unit_loss(raw: float | None, loss_range: tuple[float, float]) -> float:
    """A raw loss as an alarm reads it: on the [0, 1] scale, and 0 if it is not known."""
    low, high = loss_range
    if raw is None or raw == UNKNOWN_LOSS:
        return 0.0
    return (raw - low) / (high - low) if raw < high else 1.0


class NewRowAlarm:
    def __init__(self, monitor: RiskMonitor, tolerance: float, warm_up: int) -> None:
        self._monitor, self._warm_up = monitor, warm_up
        self._rule = AlarmRule(tolerance, monitor.delta * _SHARE, monitor.loss_range)
        self.state: Any = self._rule.start()

    def update(self, raws: list[Any], probability: float | None = None) -> None:
        """Take the first visits that the monitor has just recorded."""
        monitor = self._monitor
        for row, raw in enumerate(raws, monitor.n - len(raws) + 1):
            if row > self._warm_up and not self.state[0]:
                loss = unit_loss(raw, monitor.loss_range) / (probability or 1.0)
                self.state = self._rule.step(self.state, loss)
                if self.state[0]:
                    monitor.wait(alarm_at=row)
