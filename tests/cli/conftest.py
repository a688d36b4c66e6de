"""The files that the commands work on."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gameproof as gp
from gameproof.models import foreign_files as foreign
from tests.support.commands import THREAT


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    """Applicants, saved with their threat in the working folder."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    good = random.random(300) < 0.6
    rows = pd.DataFrame(
        {
            "user_id": [f"u{number}" for number in range(300)],
            "income": random.normal(50 + 25 * good, 10).round(1),
            "years": random.poisson(2 + 2 * good),
            "branch": np.where(random.random(300) < 0.3 + 0.4 * good, "007", "x12"),
            "status": np.where(good, "good", "bad"),
        }
    )
    rows.loc[::3, "branch"] = "north"
    rows.to_csv("data.csv", index=False)
    Path("threat.toml").write_text(THREAT)
    return rows


@pytest.fixture
def model(rows):
    model = gp.StrategicLogisticRegression(gp.Threat.from_toml("threat.toml"))
    gp.save(model.fit(rows, rows["status"]), "model.json")
    return model


@pytest.fixture
def quick(monkeypatch):
    """Spares the second process, where the file is sound."""
    monkeypatch.setattr(foreign, "_rehearse", lambda path, kind: None)
