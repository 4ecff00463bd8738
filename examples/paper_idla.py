"""Remark 3.2, and each IDLA bound against the exact tail."""

import numpy as np
from matplotlib import pyplot

from riskcert.processes import idla

steps = np.arange(1, 6)
for name, a in (("1/3", 1 / 3), ("25/96", 25 / 96)):
    print(f"a = {name}: c_n =", idla.deviation_constant(steps, a).round(3), end=" ")
    print("d_n =", idla.moment_constant(steps, a, sharp=False).round(3))
print("The remark's c_n <= 7/2 and d_n <= 9/2 at a = 25/96 hold from n = 2, not from n = 1.")

n, k = 100, np.arange(2, 41, 2)
curves = {
    "exact": idla.exact_tail(n, k),
    "Azuma-Hoeffding, true ranges": idla.range_azuma_bound(n, k / n),
    "(3.14)": idla.azuma_bound(n, k / n),
    "(3.15), best a": idla.deviation_bound(n, k / n, "best"),
    "(3.16), as printed": idla.moment_bound(n, k / n**0.5, sharp=False),
    "(3.16), sharp": idla.moment_bound(n, k / n**0.5),
}
for label, values in curves.items():
    pyplot.semilogy(k, values, label=label)
pyplot.gca().set(xlabel="k", ylabel=f"P(|X_{n}| ≥ k)")
pyplot.legend(loc="center left", bbox_to_anchor=(1, 0.5))
pyplot.savefig("idla.png", bbox_inches="tight")
