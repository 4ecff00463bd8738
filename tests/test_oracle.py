import math

import numpy as np
import pytest
from river import linear_model, optim, tree
from scipy import integrate, stats
from sklearn.linear_model import SGDClassifier, SGDRegressor
from support import as_table, coin_flips, learn, logistic, losses_of

from riskcert import ReferenceSample, certify, evaluate
from riskcert.experiments import GaussianClasses, LinearGaussian

CASES = pytest.mark.parametrize(
    ("stream", "make"),
    [
        (GaussianClasses(3, 1.0), lambda: linear_model.LogisticRegression(optim.SGD(0.3))),
        (LinearGaussian(3, 0.5, cap=2), lambda: linear_model.LinearRegression(optim.SGD(0.05))),
        (GaussianClasses(3, 1.0), lambda: SGDClassifier(random_state=0)),
        (LinearGaussian(3, 0.5, cap=2), lambda: SGDRegressor(random_state=0)),
    ],
)


@CASES
def test_the_exact_martingale_has_the_moments_of_one(stream, make):
    options = {"loss": stream.loss, "oracle": stream}
    size = None if hasattr(make(), "learn_one") else 15
    rows = [
        evaluate(stream.rows(45, seed), make(), batch_size=size, **options).monitor.row()
        for seed in range(400)
    ]
    value, quadratic, predictable = (
        np.array([row[name] for row in rows])
        for name in ("martingale", "quadratic_variation", "predictable_variation")
    )
    for centred in (value, value**2 - predictable, quadratic - predictable):
        assert abs(centred.mean()) < 3.5 * stats.sem(centred)


@pytest.mark.parametrize(
    ("weight", "bias"), [(0.9, 0.1), (0, 0), (-3, 1), (1, 7), (1e9, 0), (1, 1.9)]
)
def test_the_regression_oracle_agrees_with_quadrature(weight, bias):
    model = linear_model.LinearRegression()
    model._weights[0], model.intercept = weight, bias
    error = stats.norm(bias, math.hypot(0.3, weight - 1))
    outside = error.sf(2) + error.cdf(-2)
    expected = [
        integrate.quad(lambda z, p=p: z**p * error.pdf(z), -2, 2)[0] + 2**p * outside
        for p in (2, 4)
    ]
    assert LinearGaussian(1)(model) == pytest.approx(expected, rel=1e-9)


def test_every_column_follows_its_definition():
    stream, answers = LinearGaussian(2, cap=3), []

    def oracle(model):
        answers.append(stream(model))
        model.intercept = 1e6  # a careless oracle, which must not reach the live model
        return answers[-1]

    model = learn(
        certify(linear_model.LinearRegression(), stream.loss, oracle=oracle, a=0.2),
        stream.rows(60, 0),
    )
    assert (
        model.model.intercept
        == learn(linear_model.LinearRegression(), stream.rows(60, 0)).intercept
    )
    (risk, square), losses = np.transpose(answers), losses_of(model.monitor)
    c = 2 * (1 - 0.4 + 2 * math.sqrt(0.24)) / 0.6
    quadratic, predictable = ((risk - losses) ** 2).sum(), (square - risk**2).sum()
    expected = {
        "true_risk": risk.mean(),
        "second_moment": square.mean(),
        "martingale": (risk - losses).sum(),
        "quadratic_variation": quadratic,
        "predictable_variation": predictable,
        "weighted_variation": quadratic + c * predictable,
        "bercu_touati_31": losses.mean()
        + 3 * math.sqrt(0.4 * (1 + c * square.mean() / 9) * math.log(20) / 60),
    }
    assert {name: model.monitor.history()[name][-1] for name in expected} == pytest.approx(expected)
    assert model.monitor.martingale == pytest.approx(expected["martingale"])
    assert "Exact, from the oracle: R_n" in str(model.monitor.report())


@pytest.mark.parametrize("make", [logistic, lambda: SGDClassifier(random_state=0)])
def test_a_reference_sample_gives_estimates_unless_the_stream_is_drawn_from_it(make):
    sample = coin_flips(30)
    drawn = [sample[i] for i in np.random.default_rng(0).integers(0, 30, 100)]
    data = (sample,) if hasattr(make(), "learn_one") else as_table(sample)
    plain, estimated, exact = (
        evaluate(drawn, make(), oracle=oracle, guard=False).monitor
        for oracle in (None, ReferenceSample(*data), ReferenceSample(*data, exact=True))
    )
    assert (
        estimated.row()["bercu_touati_31"]
        == plain.row()["bercu_touati_31"]
        != exact.row()["bercu_touati_31"]
    )
    assert estimated.row()["estimated_risk"] == exact.row()["true_risk"]
    assert estimated.martingale is None
    assert not {"true_risk", "martingale"} & estimated.row().keys()
    assert "Estimates from a reference sample" in str(estimated.report())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"oracle": ReferenceSample(coin_flips(5, 9), exact=True)}, "not in the reference sample"),
        ({"oracle": lambda model: 0.5}, "second moment"),
        ({"oracle": lambda model: (0.5, 0.1)}, "No loss from 0 to 1"),
        ({"oracle": lambda model: (math.nan, 0.1)}, "No loss from 0 to 1"),
        ({"oracle": GaussianClasses()}, "knows the risk of"),
        ({"oracle": [1]}, "ReferenceSample"),
        ({"oracle": max, "delayed": True}, "needs every loss"),
    ],
)
def test_a_bad_oracle_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        learn(certify(tree.HoeffdingTreeClassifier(), **options), coin_flips(3))
