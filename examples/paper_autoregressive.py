"""Remark 3.1, and (3.3) and (3.4) against simulated tails."""

import numpy as np
from matplotlib import pyplot

from riskcert.processes import autoregressive as ar

for p, a in ((1 / 2, 1 / 3), (1 / 3, 9 / 16), (1 / 3, ar.best_a(1 / 3))):
    d = ar.two_point_constant(a, p)
    print(f"p = {p:.3f}, a = {a:.3f}: d(a) = {d:.3f}, bound 2 exp(-n x^2 / {a * d / p**2:.3g})")

n, x = 200, np.linspace(0, 0.6, 61)
figure, axes = pyplot.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
axes[0].plot(x, ar.gaussian_bound(n, x), "k", label="(3.3)")
axes[1].plot(x, ar.two_point_bound(n, x, 1 / 3, 9 / 16), "k--", label="(3.4), a = 9/16")
axes[1].plot(x, ar.two_point_bound(n, x, 1 / 3), "k", label="(3.4), best a")
for ax, p, title in zip(axes, (None, 1 / 3), ("Gaussian", "two-point, p = 1/3"), strict=True):
    for theta in (0, 0.9, 1):
        errors = np.abs(ar.simulate_error(theta, n, 50_000, p=p, seed=0))
        ax.semilogy(x, (errors >= x[:, None]).mean(axis=1), label=f"simulated, θ = {theta}")
    ax.set(title=title, xlabel="x", ylabel="P(|error| ≥ x)", ylim=(1e-5, 1.5))
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=2)
figure.savefig("autoregressive.png", bbox_inches="tight")
