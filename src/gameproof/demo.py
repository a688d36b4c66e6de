"""Generated sign-ups to a service with a welcome bonus, and a threat and a policy for them."""

import tomllib

import numpy as np
import pandas as pd

from gameproof.learners import StrategicLogisticRegression
from gameproof.search.response import best_response
from gameproof.threat.threat import Threat
from gameproof.threat.threat_file import threat_from_dict

THREAT = """\
# The threat for the generated sign-ups. Prices are in dollars, and made up like the data.
label = "outcome"
favorable = "genuine"
gain = 20                  # the welcome bonus
ignore = ["signup_id"]

# Cheap to fake, and the best signals as long as nobody does.

[features.seconds_on_form]
up = 0.02                  # a script can wait
max = 600

[features.profile_fields]
up = 0.3
max = 8
integer = true

[features.email_provider]
switch = { webmail = 1, company = 15 }

# Costly to fake.

[features.email_age_days]
up = 0.05                  # old mailboxes must be bought
integer = true
missing = "stays"

[features.accounts_on_device]
down = 9                   # more devices
min = 0
integer = true

[features.network]
switch = { home = 12, mobile = 16 }

# card_matches_country and phone_tenure_months have no price, so they cannot change.
"""

POLICY = """
[policy]
max_rejected = 0.03        # of genuine people
max_checked = 0.15

# Look up the mailbox's provider and age, and fingerprint the device and its network.
[checks.mailbox_and_device]
verifies = ["email_provider", "email_age_days", "accounts_on_device", "network"]
"""

# In the gamed month, this share of the cheaters game if it costs them less than this effort.
GAMING_SHARE, EFFORT = 0.7, 2.0


def signups(rows: int, seed: int) -> pd.DataFrame:
    """Sign-ups of which about 15% are fraud, from a time when nobody gamed the checks."""
    random = np.random.default_rng(seed)
    fraud = random.random(rows) < 0.15

    def either(if_genuine: float, if_fraud: float) -> np.ndarray:
        return np.where(fraud, if_fraud, if_genuine)

    def category(chances: dict[str, tuple[float, float]]) -> np.ndarray:
        drawn = [
            random.choice(list(chances), rows, p=p) for p in zip(*chances.values(), strict=True)
        ]
        return np.where(fraud, drawn[1], drawn[0])

    def count_with_gaps(values: np.ndarray, empty: np.ndarray) -> pd.Series:
        return pd.Series(values.round()).astype("Int64").mask(random.random(rows) < empty)

    return pd.DataFrame(
        {
            "signup_id": [f"S{seed}-{number:05}" for number in range(1, rows + 1)],
            "seconds_on_form": random.gamma(4, either(24, 8)).clip(2, 600).round(1),
            "profile_fields": random.binomial(8, either(0.6, 0.25)),
            "email_provider": category(
                {"webmail": (0.77, 0.48), "company": (0.2, 0.02), "disposable": (0.03, 0.5)}
            ),
            "email_age_days": count_with_gaps(
                random.gamma(either(2, 1), either(650, 400)), either(0.06, 0.12)
            ),
            "accounts_on_device": random.poisson(either(0.3, 1.6)),
            "network": category(
                {"home": (0.58, 0.35), "mobile": (0.35, 0.25), "datacenter": (0.07, 0.4)}
            ),
            "card_matches_country": category({"yes": (0.9, 0.68), "no": (0.1, 0.32)}),
            "phone_tenure_months": count_with_gaps(
                random.gamma(1.5, either(30, 18)), either(0.1, 0.18)
            ),
            "outcome": np.where(fraud, "fraud", "genuine"),
        }
    )


def plain_model(rows: pd.DataFrame) -> StrategicLogisticRegression:
    """A logistic regression whose threat says that nobody games, or would pay over $1 to."""
    return StrategicLogisticRegression(_threat(share=0.0, gain=1.0)).fit(rows, rows["outcome"])


def gamed(rows: pd.DataFrame, model: StrategicLogisticRegression) -> pd.DataFrame:
    """The sign-ups without their outcomes, after some of the cheaters have gamed the model."""
    random = np.random.default_rng(0)
    is_easy = best_response(model, rows, _threat(gain=EFFORT)).moved
    games = is_easy & (rows["outcome"] == "fraud") & (random.random(len(rows)) < GAMING_SHARE)
    # People do not know just where the threshold is, so they aim past it by different amounts.
    aims = np.where(games, random.choice([0.52, 0.56, 0.62, 0.7], len(rows)), 0)
    parts = [
        best_response(model, part, _threat(), threshold=aim).X if aim else part
        for aim, part in rows.groupby(aims)
    ]
    return pd.concat(parts).sort_index().drop(columns="outcome").round(1)


def _threat(**settings: float) -> Threat:
    return threat_from_dict(tomllib.loads(THREAT) | settings)
