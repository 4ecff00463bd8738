"""Train until an error rate of 6% is certified: on average, and for one frozen model."""

from river import tree
from river.datasets import synth

import riskcert

for snapshots in (False, True):
    learner = tree.HoeffdingTreeClassifier()
    result = riskcert.evaluate(synth.Agrawal(seed=1), learner, stop_at=0.06, snapshots=snapshots)
    print(f"After {result.rows:,} rows:", result.snapshot or result.report()["anytime"])
