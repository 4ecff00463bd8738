"""Certify a scikit-learn pipeline: one scored pass, then two epochs that only train."""

from sklearn.datasets import load_digits
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskcert

model = riskcert.certify(make_pipeline(StandardScaler(), SGDClassifier()), epochs=3)
model.fit(*load_digits(return_X_y=True))
print(model.monitor_.report())
