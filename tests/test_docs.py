"""The examples in the manual run, and print what it says. Its links and its reference are whole."""

import re
import shlex
import shutil
from inspect import signature
from pathlib import Path

import pandas as pd
import pytest
from typer.main import get_command

import gameproof as gp
from gameproof.cli.commands import app
from gameproof.cli.fitting import Fit

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
DEPLOYMENT = ROOT / "docs" / "deployment.md"
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page):
    return BLOCK.findall(page.read_text("utf-8"))


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def pages_with(language, but=()):
    chosen = [page for page in PAGES if language in dict(blocks(page)) and page not in but]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


def commands(script):
    """The arguments of each gameproof command in a shell example."""
    lines = re.findall(r"^gameproof (.*)", script.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(re.split(r" [|>] ", line)[0], comments=True) for line in lines]


def plain(output):
    """Without its layout, and without the digits that differ between machines."""
    return re.sub(r"(\.\d{3})\d+", r"\1", " ".join(output.split()))


@pytest.fixture
def follow(run, capsys):
    """Works through a page as its reader would. A text block is output of the block before it."""

    def follow(page, languages):
        names, printed = {}, None
        for language, block in blocks(page):
            if language == "text" and printed is not None:
                for paragraph in block.split("\n\n"):
                    assert plain(paragraph) in plain(printed)
            elif language not in languages:
                printed = None
            elif language == "python":
                exec(block, names)
                printed = capsys.readouterr().out
            elif language == "toml":
                Path("threat.toml").write_text(block, "utf-8")
            else:
                printed = "".join(run(shlex.join(words)).out for words in commands(block))

    return follow


@pages_with("python", but=(README, TUTORIAL))
def test_python_examples_run(page, follow):
    follow(page, ["python", "sh"] if page == DEPLOYMENT else ["python"])


def test_readme_prints_its_figures(follow, monkeypatch):
    # The Python example repeats the demo's comparison, and test_cli.py runs a smaller whole demo.
    def train_only(job, model, report):
        rows = pd.read_csv(job.threat.with_name("signups.csv"))
        gp.save(gp.Policy.from_toml(job.threat).fit(rows, rows["outcome"]), model)

    monkeypatch.setattr(Fit, "run", train_only)
    follow(README, ["python", "sh"])
    assert Path("decisions.csv").read_text("utf-8").count("\n") == 2001


def test_readme_quotes_the_tutorial():
    for ours, theirs in {"LightGBM": "current", "gameproof's policy": "hardened"}.items():
        quoted = re.search(rf"^\| {ours} (.*)", prose(README), re.MULTILINE)[1].replace("|", "")
        assert plain(f"{theirs} {quoted}") in plain(TUTORIAL.read_text("utf-8"))


def test_tutorial_prints_its_figures(data_folder, follow, monkeypatch):
    # The tutorial needs only the demo's files, and not its policy.
    fit = Fit.run
    monkeypatch.setattr(
        Fit, "run", lambda job, *rest: job.threat.parent.name == "gameproof-demo" or fit(job, *rest)
    )
    shutil.copy(data_folder / "credit.csv", "credit.csv")
    follow(TUTORIAL, ["python", "sh", "toml"])
    floor = re.search(r"Floor of the hardened model: (\S+%)", TUTORIAL.read_text("utf-8"))[1]
    assert floor in Path("report.html").read_text("utf-8")


def test_every_command_shown_has_valid_options():
    program = get_command(app)
    shown = [words for page in PAGES for _, block in blocks(page) for words in commands(block)]
    assert {words[0] for words in shown} >= set(program.commands)
    for name, *arguments in shown:
        program.commands[name].make_context(name, arguments)


@pages_with("toml")
def test_threat_files_open(page, tmp_path):
    for block in [block for language, block in blocks(page) if language == "toml"]:
        (tmp_path / "threat.toml").write_text(block, "utf-8")
        assert gp.Threat.from_toml(tmp_path / "threat.toml").named_columns([])


def test_reference_has_every_public_name():
    mentioned = re.findall(r"`(\w+)[`(]", prose(ROOT / "docs" / "python.md"))
    assert set(gp.__all__) - set(mentioned) == set()


def test_reference_has_every_argument():
    calls = dict(re.findall(r"`(\w+)\(([^`]*)\)`", prose(ROOT / "docs" / "python.md")))
    for name in calls.keys() & gp.__all__:
        shown = re.findall(r"(?:^|,)\s*(\w+)", calls[name])
        assert shown == list(signature(getattr(gp, name)).parameters), name


def test_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose(README)] == []


def test_links_lead_somewhere():
    def leads_somewhere(page, file, anchor):
        target = page.parent / file if file else page
        if not (anchor and target.exists()):
            return target.exists()
        headings = re.findall(r"^#+ (.*)", prose(target).lower(), re.MULTILINE)
        return anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in headings]

    link = re.compile(r"\]\(([^:#)]*)#?([^:)]*)\)")
    links = [(page, *parts) for page in PAGES for parts in link.findall(prose(page))]
    assert [place for place in links if not leads_somewhere(*place)] == []
