"""Fixtures shared by all tests."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_folder():
    """The folder of public data sets, which are not part of the repository."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("GAMEPROOF_DATA", default))
    if not (folder / "credit.csv").is_file():
        pytest.skip("the public data is absent; name its folder in GAMEPROOF_DATA")
    return folder
