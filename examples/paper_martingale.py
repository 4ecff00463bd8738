"""Table 1, and Theorem 2.1 against the exact tail of a centred binomial."""

from fractions import Fraction

import numpy as np
from matplotlib import pyplot
from scipy.stats import binom

from riskcert import martingale

for a in ("9/55", "4/21", "9/40", "25/96", "1/3", "9/16", "49/72", "4/5"):
    print(f"c({a}) = {Fraction(martingale.weight(float(Fraction(a)))).limit_denominator(100)}")

n, p = 100, 0.1
k, x = np.arange(n + 1), np.arange(1, 21)
quadratic, predictable = k * (1 - p) ** 2 + (n - k) * p**2, n * p * (1 - p)
limit = 25  # on [M]_n, chosen in advance
best = martingale.best_a(limit, predictable)
curves = {
    "exact": [binom.pmf(k, n, p) @ ((abs(k - n * p) >= t) & (quadratic <= limit)) for t in x],
    "(1.1)": martingale.bercu_touati_2008_bound(x, limit + predictable),
    "(1.2)": martingale.equal_weight_bound(x, limit + predictable),
    "(1.3)": martingale.delyon_bound(x, limit + 2 * predictable),
    f"(2.1), best a = {best:.2f}": martingale.deviation_bound(
        x, martingale.weighted_variation(limit, predictable, best), best
    ),
    "Azuma-Hoeffding": martingale.azuma_hoeffding_bound(x, n),
    "Freedman": martingale.freedman_bound(x, predictable, 1 - p),
}
for label, values in curves.items():
    pyplot.semilogy(x, values, label=label)
pyplot.gca().set(xlabel="x", ylabel=f"P(|M_n| ≥ x and [M]_n ≤ {limit})")
pyplot.legend(loc="center left", bbox_to_anchor=(1, 0.5))
pyplot.savefig("martingale.png", bbox_inches="tight")
