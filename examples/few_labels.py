"""Certify a model over all of its predictions, with labels for one row in ten."""

from river import tree
from river.datasets import synth

import riskcert

model = riskcert.certify(tree.HoeffdingTreeClassifier(), label_budget=0.1, seed=0)
for row_id, (x, y) in enumerate(synth.Agrawal(seed=1).take(10_000)):
    model.predict_one(x, row_id=row_id)
    if model.wants_label(row_id):
        model.learn_one(x, y, row_id=row_id)

print(model.monitor.report())
