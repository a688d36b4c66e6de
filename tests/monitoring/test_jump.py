import numpy as np
import pandas as pd
import pytest

from gameproof.monitoring.jump import jump_test


def normal(rng, rows=3000, drift=0.0):
    return rng.normal(0.4 + drift, 1 + drift / 2, rows)


def gamed(rng, margins, share, landing):
    """That share of the rows within 1 of the threshold lands at `landing(their number)`."""
    games = (margins < 0) & (margins > -1) & (rng.random(len(margins)) < share)
    margins = margins.copy()
    margins[games] = landing(games.sum())
    return margins


def fires(jump):
    return jump.why_unknown is None and jump.p_value < 0.05


def whole_numbers(rng, drift):
    return np.round(15 * normal(rng, drift=drift))


def lumps(rng, drift):
    """Each period has its own 80 distinct scores."""
    return rng.choice(normal(rng, 80, drift), 3000)


def two_classes(rng, drift):
    """The threshold lies in the valley, and the rejected class shrinks."""
    return rng.normal(np.where(rng.random(3000) < 0.2 - drift / 5, -2.5, 3), 1.2)


def few_rejected(rng, drift):
    return normal(rng, drift=drift) + 1.6


def unequal(rng, drift):
    return normal(rng, 300 if drift else 6000, drift)


@pytest.mark.parametrize("alone", [False, True])
@pytest.mark.parametrize("scores", [whole_numbers, lumps, two_classes, few_rejected, unequal])
def test_drift_raises_few_alarms(scores, alone):
    rng = np.random.default_rng(0)
    jumps = [jump_test(scores(rng, 0.3), None if alone else scores(rng, 0)) for _ in range(100)]
    assert sum(map(fires, jumps)) <= 11


def test_drift_is_no_jump_in_many_rows():
    rng = np.random.default_rng(0)
    now, before = normal(rng, 300_000, drift=0.5), normal(rng, 300_000)
    for jump in (jump_test(now, before), jump_test(now)):
        assert abs(jump.z) < 2.5
        assert jump.detectable < 0.1


@pytest.mark.parametrize("alone", [False, True])
@pytest.mark.parametrize("share", [0.4, 1])
@pytest.mark.parametrize("overshoot", [0, 1e-11, 0.3])
def test_gaming_is_seen_wherever_it_lands(overshoot, share, alone):
    rng = np.random.default_rng(0)
    now = gamed(rng, normal(rng, 10_000), share, lambda n: rng.exponential(overshoot, n))
    assert fires(jump_test(now, None if alone else normal(rng, 10_000)))


def test_less_gaming_than_before_is_no_alarm():
    rng = np.random.default_rng(0)
    before = gamed(rng, normal(rng), 0.5, rng.random)
    assert jump_test(normal(rng), before).p_value > 0.99


@pytest.mark.parametrize("alone", [False, True])
def test_the_detectable_share_is_seen_four_times_in_five(alone):
    rng = np.random.default_rng(0)

    def jump(share):
        now = gamed(rng, normal(rng, 5000), share, lambda n: 3 + rng.random(n))
        return jump_test(now, None if alone else normal(rng, 5000))

    share = np.median([jump(0).detectable for _ in range(9)])
    assert 0.68 < np.mean([fires(jump(share)) for _ in range(100)]) < 0.92


@pytest.mark.parametrize("alone", [False, True])
@pytest.mark.parametrize(
    ("scores", "reason"),
    [
        (lambda rng: np.zeros(0), "few"),
        (lambda rng: np.full(500, np.nan), "few"),
        (lambda rng: normal(rng, 100), "few"),
        (lambda rng: normal(rng) + 9, "few"),
        (lambda rng: normal(rng).round(), "lumpy"),
        (lambda rng: normal(rng).round() + 0.5 + rng.normal(0, 1e-15, 3000), "lumpy"),
        (lambda rng: rng.choice(normal(rng, 60), 3000), "lumpy"),
    ],
)
def test_it_says_why_it_cannot_tell(scores, reason, alone):
    rng = np.random.default_rng(0)
    assert reason in jump_test(scores(rng), None if alone else scores(rng)).why_unknown


def test_units_and_rows_without_a_margin_do_not_matter():
    rng = np.random.default_rng(0)
    now, before = normal(rng), normal(rng)
    other = np.r_[1e6 * now, np.nan, np.inf]
    assert jump_test(other, 1e6 * before).z == pytest.approx(jump_test(now, before).z)
    assert jump_test(other).z == pytest.approx(jump_test(now).z)


def test_restaurant_inspections_jump_most_at_the_grades(data_folder):
    counts = pd.read_csv(data_folder / "inspections.csv")
    scores = counts["score"].to_numpy()
    now, before = np.repeat(scores, counts["reinspection"]), np.repeat(scores, counts["initial"])
    jumps = {cut: jump_test(cut - now, cut - before) for cut in scores}
    assert fires(jumps[13])
    assert fires(jumps[27])
    assert set(pd.Series({cut: jump.z for cut, jump in jumps.items()}).nlargest(2).index) == {
        13,
        27,
    }
