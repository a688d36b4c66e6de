"""The report says what the audit found, and behaves in a browser."""

import html
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import gameproof as gp
from gameproof.report import charts, phrases
from tests.support.applicants import applicants

SCRIPT = "<script>console.error('ran')</script>"
FORMULA = "$x^2$ {{ 7*7 }}"
IMAGE = '"><img src="missing.png">'
LABEL = "</style><u>good</u> &amp;"
LONG = "long_" * 30
SECTIONS = ["scenarios", "thresholds", "gains", "prices", "gamed", "attacks", "what-if"]

rng = np.random.default_rng(0)
y = rng.integers(2, size=300)
X = pd.DataFrame(rng.normal(size=(300, 3)) + np.outer(y, [2.5, 1.5, 1]), columns=["a", "b", "c"])
THREAT = gp.Threat(gp.FeatureCost({"a": {"up": 1}}), favorable=1, gain=2)


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", page.split("</style>")[1])).split())


@pytest.fixture(scope="module")
def comparison():
    rows = X.set_axis([SCRIPT, FORMULA, LONG], axis=1)
    rows["kind"] = np.where(rng.random(300) < 0.1 + 0.8 * y, IMAGE, "other")
    prices = {SCRIPT: {"up": 1}, FORMULA: {"up": 2}, "kind": {"switch": {IMAGE: 0.1}}}
    threat = gp.Threat(gp.FeatureCost(prices), favorable=LABEL, gain=2)
    labels = np.where(y, LABEL, "bad")
    return gp.compare(rows[:150], labels[:150], threat, "logistic", (rows[150:], labels[150:]))


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on the PATH")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=quiet)


@pytest.mark.parametrize("width", [1200, 360])
def test_the_page_is_quiet_offline_and_keeps_text_as_text(browser, comparison, tmp_path, width):
    path = tmp_path / "report.html"
    assert comparison.to_html(path) == path.read_text("utf-8")
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    complaints, requests = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.message))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri(), wait_until="networkidle")
    assert complaints == []
    assert requests == [path.as_uri()]
    assert page.locator("script, img, u").count() == 0
    for text in (SCRIPT, FORMULA, IMAGE, LABEL, LONG):
        assert text in page.inner_text("#assumptions")
    assert SCRIPT in page.inner_text("#gamed")
    assert IMAGE in page.inner_text("#attacks")
    for section in SECTIONS:
        assert page.locator(f"#{section} :is(td, polyline, li)").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_monitoring_page_keeps_text_as_text(browser):
    names = {"income": SCRIPT, "age": LONG}
    before, now = (
        applicants(seed, share).rename(columns=names).assign(who=np.arange(4000) + 4000 * seed)
        for seed, share in ((1, 0), (2, 0.6))
    )
    twice = pd.DataFrame({SCRIPT: 0.0, LONG: [-3.0, 3.0], "who": IMAGE})
    model = LogisticRegression().fit(before.iloc[:, :2], before[SCRIPT] + before[LONG] > -0.5)
    threat = gp.Threat(gp.FeatureCost({SCRIPT: {"up": 1}}), favorable=True, gain=1, person="who")
    seen = gp.monitor(model, pd.concat([now, twice]), threat, before)
    page = browser.new_page(viewport={"width": 360, "height": 800}, offline=True)
    page.set_content(seen.to_html())
    assert page.locator("script, img").count() == 0
    assert SCRIPT in page.inner_text("#gamed")
    assert IMAGE in page.inner_text("#repeats")
    assert page.locator("#scores .area").count()
    assert page.locator("#prices polyline").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_inline_report_leaves_the_notebook_alone(browser, comparison):
    page = browser.new_page(offline=True)
    style = "JSON.stringify({...getComputedStyle(document.querySelector('h1'))})"
    page.set_content("<h1>Notebook</h1>")
    before = page.evaluate(style)
    page.set_content("<h1>Notebook</h1>" + comparison._repr_html_())
    assert page.evaluate(style) == before
    assert SCRIPT in page.frame_locator("iframe").locator("#gamed").inner_text()


def test_the_verdict_comes_first(comparison):
    hardened = comparison["hardened"]
    verdict = words(comparison.to_html().split("</header>")[0])
    assert f"stops at least {hardened.cheaters_stopped['cheaters']:.1%} of them" in verdict
    assert f"accuracy when cheaters game{hardened.floor:.1%}" in verdict
    lead = hardened.floor - max(comparison[n].floor for n in ("plain", "retuned", "unchangeable"))
    side = "ahead" if lead > 0 else "behind"
    assert f"{abs(100 * lead):.1f} points of accuracy {side}" in verdict


def test_a_probed_model_is_given_no_floor():
    result = gp.audit(GaussianNB().fit(X, y), X, y, THREAT)
    text = words(result.to_html())
    gets_in = gp.best_response(GaussianNB().fit(X, y), X, THREAT).price < 2
    assert f"stops at most {1 - gets_in[y == 0].mean():.1%} of them" in text
    assert f"attacks found{result.accuracy['cheaters']:.1%}" in text
    assert "Floor" not in text
    assert "at least" not in text


def test_a_section_that_cannot_be_made_says_why():
    threat = gp.Threat(gp.NormCost(), favorable=1, gain=0)
    text = words(gp.audit(LogisticRegression().fit(X, y), X, y, threat).to_html())
    assert "Left out: The gain is zero" in text
    assert "Left out: This needs a price for each column" in text


def test_derived_columns_are_among_the_assumptions():
    rows = X.assign(total=X["a"] + X["b"])
    threat = gp.Threat(THREAT.cost, favorable=1, gain=2, derived={"total": "a + b"})
    text = words(gp.audit(LogisticRegression().fit(rows, y), rows, y, threat).to_html())
    assert "total is recomputed after every move as a + b" in text
    assert "Nobody can change b, c." in text


def test_a_chart_marks_the_audited_figures():
    result = gp.audit(LogisticRegression().fit(X, y), X, y, THREAT)
    chart = charts.threshold_chart({"model": result})
    rejected, stopped = result.deserving_rejected["cheaters"], result.cheaters_stopped["cheaters"]
    place = chart.place(chart.lines[0].mark)
    assert place == pytest.approx((100 * rejected, 100 - 100 * stopped), abs=0.01)
    assert charts.gain_chart({"model": result}).lines[0].mark == pytest.approx((1, result.floor))


@pytest.mark.parametrize(
    ("old", "new", "phrase"),
    [
        (100, 140.0, "raise from 100 to 140"),
        (25_000, 24_999.75, "lower from 25,000 to 24,999.8"),
        (np.nan, 3.0, "fill in with 3"),
        (3, np.nan, "leave empty"),
        ("none", "freelance", "claim = freelance (was none)"),
    ],
)
def test_moves_read_as_words(old, new, phrase):
    assert " ".join(phrases.move({"from": old, "to": new})) == phrase
