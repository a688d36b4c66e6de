"""Real mail through the command line: how well it is filtered, and how fast."""

import json
import re
import subprocess
import sys
import tarfile
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import gameproof as gp
from benchmarks.harness import duration, times

_HEAD = 'label = "label"\nfavorable = "ham"\ntext = ["text"]\n'
_NO_GAMING = 'gain = 0\nstakes = "{}"\n[features.text]\nadd_word = 1\n'
_SHIFTS = """\
gain = 1
ignore = ["corpus", "position", "date"]
[cost]
kind = "quadratic"
scale = 1000
"""
_PEER = """\
import sys
import joblib, numpy as np, pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold

rows = pd.read_parquet(sys.argv[1])
texts, y, once = rows["text"].to_numpy(), rows["label"].to_numpy(), sys.argv[3] == "once"
words = TfidfVectorizer(binary=True, use_idf=False, min_df=2)
whole = words.fit_transform(texts) if once else None

def fitted(X, y):
    return LogisticRegression(C=1 / (1e-3 * len(y)), class_weight="balanced").fit(X, y)

for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(y, y):
    seen = whole[train] if once else words.fit_transform(texts[train])
    unseen = whole[test] if once else words.transform(texts[test])
    for _ in range(2):
        fitted(seen, y[train]).score(unseen, y[test])
joblib.dump((words, fitted(whole if once else words.fit_transform(texts), y)), sys.argv[2])
"""


def spamassassin(settings):
    """`gameproof fit` on the raw SpamAssassin messages while nobody games.

    Spam is the positive class. The figures pool five folds, each held out in turn.
    """
    with TemporaryDirectory() as folder, tarfile.open(settings.file("spamassassin.tar.xz")) as tar:
        tar.extractall(folder, filter="data")
        mail = Path(folder, "spamassassin")
        ham, spam = (len(list((mail / label).iterdir())) for label in ("ham", "spam"))
        for stakes in ("balanced", "equal"):
            done = _python(*_fit(mail, _NO_GAMING.format(stakes), folder), "--json")
            audit = json.loads(done.stdout)["hardened"]
            recall, lost = (audit[k]["nobody"] for k in ("cheaters_stopped", "deserving_rejected"))
            yield {
                "stakes": stakes,
                "messages read": f"{audit['rows']:,}",
                "reported as damaged": _damaged(done.stderr),
                "spam stopped": recall,
                "ham rejected": lost,
                "F1": 2 * recall * spam / (spam + recall * spam + lost * ham),
            }


def text_fit(settings):
    """`gameproof fit --learner nash` on Enron, from starting Python to the saved model.

    gameproof fits the Nash model and a plain one on each of five folds, audits them and the other
    baselines under gaming, and fits the Nash model on all rows. The peer fits `LogisticRegression`
    those 11 times, scores the folds without gaming, and saves the last fit. Its `TfidfVectorizer`
    makes binary rows of unit length, either for each of the six training sets, as gameproof's
    vocabulary is, or once for all rows. Times are the lesser of two runs.
    """
    with TemporaryDirectory() as folder:
        data, rows = settings.file("enron.parquet"), pd.read_parquet(settings.file("enron.parquet"))
        if settings.rows(len(rows)) < len(rows):
            data, rows = (
                Path(folder, "part.parquet"),
                rows.sample(settings.rows(len(rows)), random_state=0),
            )
            rows.to_parquet(data, index=False)
        ours = _seconds(*_fit(data, _SHIFTS, folder), "--learner", "nash")
        for vectorized in ("for each training set", "once"):
            theirs = _seconds("-c", _PEER, data, Path(folder, "peer.joblib"), vectorized)
            yield {
                "messages": f"{len(rows):,}",
                "peer vectorizes": vectorized,
                "gameproof": duration(ours),
                "scikit-learn": duration(theirs),
                "time / peer": times(ours / theirs),
            }


def word_prices(settings):
    """Audits of scikit-learn filters on Enron, where adding a word costs 1 and dropping one 2.

    Each is trained on 8,000 messages and audited on 2,000 others. A row is unproven if it neither
    has a confirmed way in nor is proven to have none. The last filter is probed, on 200 messages.
    """
    rows = pd.read_parquet(settings.file("enron.parquet")).sample(10_000, random_state=0)
    train, test = rows[: settings.rows(8000)], rows[8000:][: settings.rows(2000)]
    cost = gp.FeatureCost({"text": {"add_word": 1, "drop_word": 2}})
    filters = {
        "counts, naive Bayes": (CountVectorizer(), MultinomialNB()),
        "TF-IDF, naive Bayes": (TfidfVectorizer(), MultinomialNB()),
        "TF-IDF, logistic": (TfidfVectorizer(), LogisticRegression(C=10)),
        "sublinear TF-IDF, logistic": (
            TfidfVectorizer(sublinear_tf=True),
            LogisticRegression(C=10),
        ),
    }
    for name, steps in filters.items():
        model = make_pipeline(*steps).fit(train["text"], train["label"])
        audited = test[:200] if "sublinear" in name else test
        for favorable, gain in ("ham", 4), ("ham", 10), ("spam", 4):
            threat, start = gp.Threat(cost, favorable=favorable, gain=gain), time.perf_counter()
            result = gp.audit(model, audited[["text"]], audited["label"], threat)
            yield {
                "filter": name,
                "favorable": favorable,
                "gain": gain,
                "floor": result.floor,
                "unproven": f"{result.unproven:,} of {result.rows:,}",
                "time": duration(time.perf_counter() - start),
            }


def _damaged(messages):
    """The count in the reader's summary, which describes one, quotes a few and counts the rest."""
    if "is read as far as possible" not in messages:
        return 0
    others = re.search(r"Also damaged, and kept: (.*?)(?: and ([\d,]+) more)?\.$", messages, re.M)
    if not others:
        return 1
    return 1 + len(others[1].split(", ")) + int((others[2] or "0").replace(",", ""))


def _fit(data, threat, folder):
    """The arguments of the command, after writing its threat file."""
    file = Path(folder, "threat.toml")
    file.write_text(_HEAD + threat)
    return "-m", "gameproof", "fit", data, "--threat", file, "--out", Path(folder, "model.json")


def _python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)


def _seconds(*arguments):
    def once():
        start = time.perf_counter()
        _python(*arguments)
        return time.perf_counter() - start

    return min(once(), once())
