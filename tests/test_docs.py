"""The examples in the manual run."""

import re
from pathlib import Path

import pytest

import gameproof as gp

ROOT = Path(__file__).parents[1]


def examples(language):
    pages = {
        page: page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    }
    found = {
        page.name: re.findall(f"```{language}\n(.*?)```", text, re.S)
        for page, text in pages.items()
    }
    return [pytest.param(blocks, id=name) for name, blocks in sorted(found.items()) if blocks]


@pytest.mark.parametrize("blocks", examples("python"))
def test_python_examples_run(blocks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks), {})


@pytest.mark.parametrize("blocks", examples("toml"))
def test_threat_files_open(blocks, tmp_path):
    for block in blocks:
        (tmp_path / "threat.toml").write_text(block, "utf-8")
        assert gp.Threat.from_toml(tmp_path / "threat.toml").named_columns()
