"""Certify recall and precision by segment, and draw them."""

from river import datasets, linear_model, preprocessing

import riskcert

pipeline = preprocessing.StandardScaler() | linear_model.LogisticRegression()
model = riskcert.certify(pipeline, metrics=["recall", "precision"], by="is_popular")
for x, y in datasets.Phishing():
    model.learn_one(x, y)

print(model.scorecard)
print(model.scorecard.meets("recall >= 0.8"))
riskcert.plot(model, view="segments", metric="recall").figure.savefig("recall.png")
