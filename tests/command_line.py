"""What the tests of the command line share."""

from riskcert import RiskMonitor


def row_of(losses, **options):
    monitor = RiskMonitor(**options)
    monitor.update_many(losses)
    return monitor.row()
