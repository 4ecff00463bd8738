"""Race a learner against a frozen model, on rows that have drifted since it was fitted."""

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import SGDClassifier

import riskcert

rng = np.random.default_rng(0)
past, present = rng.normal(size=(1000, 2)), rng.normal(size=(5000, 2))
champion = GradientBoostingClassifier().fit(past, past[:, 0] > 0)

models = {"champion": champion, "challenger": SGDClassifier(random_state=0)}
result = riskcert.evaluate((present, present @ [1, 0.5] > 0), models)
print(result)
print("Better by 0.05:", result.monitor.verdict("challenger", "champion", margin=0.05))
