"""Certify a river pipeline, and draw the README's picture."""

from river import datasets, linear_model, preprocessing

import riskcert

model = riskcert.certify(preprocessing.StandardScaler() | linear_model.LogisticRegression())
for x, y in datasets.Phishing():
    model.learn_one(x, y)

print(model.monitor.report())
ax = riskcert.plot(model)
ax.set_title("Logistic regression on Phishing: error rate, certified at delta = 0.05")
ax.figure.savefig("phishing.png", dpi=100)
