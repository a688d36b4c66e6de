"""A result as one self-contained page."""

from functools import cache
from html import escape
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from jinja2 import Environment, PackageLoader, StrictUndefined

from gameproof import __version__
from gameproof._util.files import replacing
from gameproof.evaluation import Audit, Comparison
from gameproof.monitoring.result import Monitoring
from gameproof.monitoring.rounds import Rounds
from gameproof.report import charts, monitoring, monitoring_charts, phrases
from gameproof.report import comparison as wording

Result: TypeAlias = Audit | Comparison | Monitoring | Rounds


def report(result: Result, path: str | PathLike[str] | None = None) -> str:
    """The page, also written to `path` if one is given."""
    template, figures = _content(result)
    page = _environment().get_template(template).render(figures)
    if path is not None:
        with replacing(Path(path)) as draft:
            draft.write_text(page, "utf-8", errors="backslashreplace", newline="\n")
    return page


def inline(result: Result) -> str:
    """The page in a frame, which keeps its styles and the notebook's apart."""
    return (
        f'<iframe title="gameproof report" sandbox srcdoc="{escape(report(result))}" '
        'style="width:100%;height:44rem;border:1px solid #ccc;resize:vertical"></iframe>'
    )


def _content(result: Result) -> tuple[str, dict[str, object]]:
    """The template's name, and what it reads."""
    if isinstance(result, Monitoring):
        helpers = {"findings": monitoring, "pictures": monitoring_charts}
        return "monitoring.html", {"seen": result, **helpers}
    if isinstance(result, Rounds):
        return "rounds.html", {"rounds": result}
    comparison = result if isinstance(result, Comparison) else None
    audits = result.audits if isinstance(result, Comparison) else {"model": result}
    main = audits["hardened" if comparison else "model"]
    return "page.html", {
        "comparison": comparison,
        "audits": audits,
        "main": main,
        "detailed": comparison._detailed if comparison else audits,
        "threat": main.assumptions,
        "prices": main.assumptions.prices,
    }


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("gameproof.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(charts=charts, phrases=phrases, wording=wording, version=__version__)
    environment.filters.update(
        percent=phrases.percent,
        points=phrases.points,
        number=phrases.number,
        records=lambda frame: frame.to_dict("records"),
    )
    return environment
