"""Remark 3.3, and (3.29) against the tail of R_n minus the empirical risk for a real learner."""

import numpy as np
from matplotlib import pyplot
from river import linear_model

import riskcert
from riskcert.experiments import GaussianClasses

table = riskcert.trajectory(np.zeros(20_000), delta=1 / 5)
paper, older = table["bercu_touati_32"], table["cesa_bianchi_2008"]
print(f"No errors, n = 100: (3.32) = {paper[99]:.4f} (printed as 0.220), (3.33) = {older[99]:.3f}")
print(f"(3.33) is below 1 from n = {(older < 1).argmax() + 1}")
print(f"(3.33) beats (3.32) from n = {(older < paper).argmax() + 1:,}")

n, stream, x = 100, GaussianClasses(), np.linspace(0, 0.25, 51)
runs = (
    riskcert.evaluate(stream.rows(n, seed), linear_model.LogisticRegression(), oracle=stream)
    for seed in range(300)
)
excess = np.array([run.monitor.martingale / n for run in runs])
pyplot.semilogy(x, (excess >= x[:, None]).mean(axis=1), label="simulated")
pyplot.semilogy(x, riskcert.bounds.excess_risk_bound(n, x, 1.0), label="(3.29), V_n ≤ 1")
pyplot.semilogy(x, np.exp(-2 * n * x**2), label="Hoeffding")
pyplot.gca().set(xlabel="x", ylabel="P(R_n ≥ empirical risk + x)")
pyplot.legend(loc="center left", bbox_to_anchor=(1, 0.5))
pyplot.savefig("learning.png", bbox_inches="tight")
