"""How wide the default's margin is, beside the peers' and the paper's."""

import numpy as np
import peers
import streams
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from scipy.stats import beta, gmean
from timing import met

import riskcert
from riskcert.experiments import SCENARIOS, LossScenario

SIMULATED = SCENARIOS | {
    "coin": LossScenario(lambda k, n: 0.5),
    "no_errors": LossScenario(lambda k, n: 0.0),
}
EB10, EB100, PAPER = "MAPIE, v_opt=10", "MAPIE, v_opt=100", "(3.32)"
TARGETS = {EB10: (1.15, 0.9), EB100: (1.15, 0.9), PAPER: (2.5, 0)}


def cases(name, losses, steps, streaming):
    """For each step, every other margin as a multiple of the default's."""
    at, ours = (
        np.array(steps) - 1,
        riskcert.trajectory(losses, bounds=["anytime", "bercu_touati_32"]),
    )
    uppers = {
        EB10: peers.mapie_at(losses, steps, 10),
        EB100: peers.mapie_at(losses, steps, 100),
        PAPER: ours["bercu_touati_32"][at],
        "ville": peers.gaussian_mixture(losses)[at],
    }
    if streaming:
        uppers["vw-estimators"] = peers.vw_estimators(losses.tolist(), steps)
        uppers["sequential-analysis"] = peers.sequential_analysis(losses.tolist())[at]
    mean = ours["empirical_risk"][at]
    margin = ours["anytime"][at] - mean
    return [
        {"stream": name, "n": n, "risk": mean[i], "margin": margin[i]}
        | {
            "ratios": {
                key: (min(upper[i], 1) - mean[i]) / margin[i] for key, upper in uppers.items()
            }
        }
        for i, n in enumerate(steps)
    ]


def real(name):
    losses = streams.losses(name)
    return cases(name, losses, streams.checkpoints(len(losses)), streaming=True)


def simulated(name):
    losses = SIMULATED[name].draw(10**7, seed=0)[0]
    return cases(name, losses, [10**k for k in range(2, 8)], streaming=False)


def gather(function, names):
    return [case for group in Parallel(2)(map(delayed(function), names)) for case in group]


def summary(halves):
    rows = [
        [
            "Against",
            "Target",
            "Held-out half",
            "Worst case",
            "Met",
            "Tuning half",
            "Simulated",
            "Worst simulated",
        ]
    ]
    for key in halves["held out"][0]["ratios"]:
        report, tune, made = (
            [case["ratios"][key] for case in group if key in case["ratios"]]
            for group in halves.values()
        )
        goal, floor = TARGETS.get(key, (1, 0))
        rows.append(
            [
                key,
                f"{goal}×" + f", never below {floor}×" * bool(floor),
                f"{gmean(report):.2f}×",
                f"{min(report):.2f}×",
                met(gmean(report) >= goal and min(report + made) >= floor),
                f"{gmean(tune):.2f}×",
                *((f"{gmean(made):.2f}×", f"{min(made):.2f}×") if made else ("", "")),
            ]
        )
    return rows


def detail(group):
    rows = [["Stream", "n", "Empirical risk", "Our margin", EB10, EB100, PAPER]]
    for case in group:
        ratios = (case["ratios"][key] for key in TARGETS)
        cells = [f"**{r:.2f}**" if r < 1 else f"{r:.2f}" for r in ratios]
        rows.append(
            [
                case["stream"],
                f"{case['n']:,}",
                f"{case['risk']:.4f}",
                f"{case['margin']:.4f}",
                *cells,
            ]
        )
    return rows


def against_clopper_pearson():
    steps = np.array([100, 1000, 10_000, 100_000])
    rows, everything = [["True risk", *(f"n = {n:,}" for n in steps)]], []
    for risk in (0.001, 0.01, 0.1, 0.5):
        ratios = []
        for losses in np.random.default_rng(0).random((20, steps[-1])) < risk:
            errors = losses.cumsum()[steps - 1]
            upper = riskcert.trajectory(losses, bounds="anytime")["anytime"][steps - 1]
            ratios.append(
                (upper - errors / steps)
                / (beta.ppf(0.95, errors + 1, steps - errors) - errors / steps)
            )
        everything += ratios
        rows.append([f"{risk}", *(f"{ratio:.2f}×" for ratio in gmean(ratios))])
    return [*rows, ["All", f"**{gmean(np.ravel(everything)):.2f}×**", "", "", ""]]


def picture(halves, path):
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    for ax, key in zip(figure.subplots(1, 3), TARGETS, strict=True):
        for label, style in (("held out", "o"), ("simulated", "x")):
            group = halves[label]
            ax.loglog(
                [c["n"] for c in group], [c["ratios"][key] for c in group], style, ms=4, label=label
            )
        ax.axhline(1, color="black", linewidth=0.8)
        ax.set(title=key, xlabel="n")
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter("" if key == PAPER else "{x:g}")
    figure.axes[0].set_ylabel("its margin / ours (above 1, we win)")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(path, dpi=100)


def tables(images):
    halves = {
        "held out": gather(real, streams.REPORT),
        "tuning": gather(real, streams.TUNE),
        "simulated": gather(simulated, SIMULATED),
    }
    picture(halves, images / "margins.png")
    return {
        "margins": summary(halves),
        "cases": detail(halves["held out"]),
        "clopper-pearson": against_clopper_pearson(),
    }
