"""What the tests of the command line share."""

import pytest

from riskcert import RiskMonitor


def row_of(losses, **options):
    monitor = RiskMonitor(any_order=True, **options)
    monitor.update_many(losses)
    return monitor.row()


def agrees(record, losses, **options):
    """Whether the JSON, which may have counts too, has the figures of a monitor fed by hand."""
    expected = row_of(losses, **options)
    return {name: record[name] for name in expected} == pytest.approx(expected, rel=1e-12)
