"""Compare a bound of your own with the built-in ones. This one is a trap."""

import numpy as np
from scipy.stats import norm

from riskcert.bounds import Bound
from riskcert.experiments import compare


class Wald(Bound):
    """The textbook normal approximation, which has no finite-sample guarantee."""

    def upper(self, stats, delta):
        variance = np.maximum(stats.mean_square - stats.mean**2, 0)
        return stats.mean + norm.isf(delta) * np.sqrt(variance / stats.n)


bounds = ["anytime", "empirical_bernstein", "bercu_touati_32", "hoeffding", Wald()]
results = compare(streams=["steady", "rare_errors"], bounds=bounds, seeds=200, n=2000)
print(results)
results.plot().savefig("certificates.pdf")
results.to_latex("certificates.tex")
