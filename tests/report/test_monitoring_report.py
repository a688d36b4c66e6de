"""What monitoring prints and draws is what it found."""

import html
from dataclasses import replace

import numpy as np
import pytest

import gameproof as gp
from gameproof.report.monitoring_charts import price_chart, score_chart
from tests.support.applicants import applicants, model, threat

BEFORE, HONEST, GAMED = applicants(1), applicants(2), applicants(2, share=0.6)


def area(line):
    x, y = np.array(line.points).T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


@pytest.mark.parametrize(
    ("now", "before", "headline"),
    [
        (GAMED, BEFORE, "People are gaming this model more than before."),
        (GAMED, None, "People are gaming this model."),
        (HONEST, BEFORE, "No sign of more gaming than before."),
        (HONEST, None, "No sign of gaming."),
        (GAMED[:30], BEFORE[:30], "These rows cannot tell"),
        (GAMED[:30], None, "These rows cannot tell"),
    ],
)
def test_the_verdict_comes_first_and_no_note_is_lost(now, before, headline):
    seen = gp.monitor(model(), now, threat(), before)
    text, page = " ".join(str(seen).split()), html.unescape(seen.to_html())
    assert text.startswith(headline)
    assert f"<h1>{headline}" in page
    assert all(note in text and note in page for note in seen.notes)
    assert ('class="plain area"' in page) == (seen.verdict == "gaming")
    if seen.verdict == "none":
        assert f"would have seen {seen.detectable:.1%}" in text


def test_the_shaded_area_is_the_people_who_left():
    seen = gp.monitor(model(), GAMED, threat(), HONEST)  # the same people, so there is no noise
    now, *_, gap = score_chart(replace(seen, expected=None), seen.margins["model"], True).lines
    width = now.points[1][0] - now.points[0][0]
    assert area(gap) / width == pytest.approx((GAMED != HONEST).any(axis=1).mean())
    assert max(x for x, _ in gap.points) == 0


def test_people_whom_drift_took_are_not_shaded():
    honest, gamed = (applicants(2, share, rows=20_000, older=0.4) for share in (0, 0.6))
    seen = gp.monitor(model(), gamed, threat(), applicants(1, rows=20_000))
    now, *_, gap = score_chart(seen, seen.margins["model"], marks_gap=True).lines
    width = now.points[1][0] - now.points[0][0]
    assert area(gap) / width == pytest.approx((gamed != honest).any(axis=1).mean(), rel=0.15)


def test_the_estimates_are_printed_and_drawn():
    seen = gp.monitor(model(), GAMED, threat(gain=0.5), BEFORE)
    lines = {line.label: line.points for line in price_chart(seen).lines}
    assert (lines["Estimated gain"][0][0], lines["Stated gain"][0][0]) == (seen.gain, 0.5)
    assert lines["Vanished"][0] == (0, seen.thinning["share"][0])
    text, (low, high) = " ".join(str(seen).split()), seen.intervals["share"]
    assert f"{seen.share:.1%} of the people who could afford to game did" in text
    labelled = gp.monitor(model(), GAMED, threat(), BEFORE, y_before=np.arange(4000) % 9 // 8)
    assert "of the cheaters who could afford" in str(labelled)
    assert f"{low:.1%} to {high:.1%}" in text
    assert f"income +{seen.columns['move'][0]:.3g} +{seen.columns['low'][0]:.3g} to" in text


def test_each_threshold_of_a_policy_is_drawn():
    labels = (BEFORE.sum(axis=1) + np.random.default_rng(0).normal(size=4000) > -0.5) * 1
    policy = gp.Policy(threat(), "logistic", 0.1, [gp.Check("proof", ["income"])], 0.3)
    page = gp.monitor(policy.fit(BEFORE[:600], labels[:600]), HONEST, threat(), BEFORE).to_html()
    assert all(f"threshold of <code>{name}</code>" in page for name in ("model", "proof"))


def test_a_model_without_a_score_gets_no_all_clear():
    seen = gp.monitor(lambda rows: (rows["income"] > 0) * 1, GAMED, threat(), BEFORE)
    assert "no all-clear" in seen.to_html()
    assert "no all-clear" in str(seen)
