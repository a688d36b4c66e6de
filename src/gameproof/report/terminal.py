"""Results as text of at most 80 columns."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from io import StringIO
from textwrap import fill

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from gameproof._util.errors import printable
from gameproof.evaluation import Audit, Comparison
from gameproof.learners.policy import Policy
from gameproof.monitoring.result import Monitoring
from gameproof.report import comparison as wording
from gameproof.report import monitoring, phrases
from gameproof.threat.threat import Scenario

WIDTH = 80
_MOST_GAMED = 8
_MOST_UNCHANGEABLE = 40
_NO_ATTACK = "none found that pays at the stated prices"


def show(result: Audit | Comparison | Monitoring) -> None:
    """Print to standard output, with emphasis if that is a terminal."""
    Console(width=min(Console().width, WIDTH)).print(_rendered(result))


def as_text(result: Audit | Comparison | Monitoring) -> str:
    text = StringIO()
    console = Console(file=text, width=WIDTH, color_system=None, force_jupyter=False)
    console.print(_rendered(result))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _rendered(result: Audit | Comparison | Monitoring) -> Group:
    if isinstance(result, Monitoring):
        first, *rest = _monitoring(result)
    else:
        first, *rest = _audit(result) if isinstance(result, Audit) else _comparison(result)
    return Group(first, *(part for block in rest for part in (Text(), block)))


def _audit(audit: Audit) -> Iterator[RenderableType]:
    urgent = int(audit.on_training_rows)  # that note is the first
    yield from (_words(note, "bold") for note in audit.notes[:urgent])
    yield _headline(audit)
    yield from map(_words, audit.notes[urgent:])
    checked = {"deserving\nchecked": audit.deserving_checked, "all\nchecked": audit.all_checked}
    checked = checked if audit.checks else {}
    yield _table(
        [
            "who games",
            "accuracy",
            "95% sampling\ninterval",
            "cheaters\nstopped",
            "deserving\nrejected",
            *checked,
        ],
        (
            [
                who,
                _percent(accuracy),
                _interval(audit, who),
                _percent(_stopped(audit, who)),
                _percent(audit.deserving_rejected[who]),
                *(_percent(shares[who]) for shares in checked.values()),
            ]
            for who, accuracy in audit.accuracy.items()
        ),
    )
    yield from _losses(audit)
    yield _words(f"Measured on {audit.rows:,} rows. {_yardsticks(audit)}")
    yield from _groups(audit)
    yield from map(_words, _doubts(audit))
    yield Group(_gamed("Simulated attacks, by column", audit), _words(phrases.GAMED_MEANING))
    yield _unchangeable(audit)


def _comparison(comparison: Comparison) -> Iterator[RenderableType]:
    audits = comparison.audits
    hardened, plain = audits["hardened"], audits["plain"]
    yield _headline(hardened, " of the hardened model")
    yield _table(*wording.outcomes(comparison))
    if losses := wording.losses(comparison):
        yield _table(*losses)
    yield Group(
        _words(wording.recommendation(comparison), "bold"),
        _words(f"{wording.reasons(comparison)} {wording.break_even(comparison)}"),
    )
    yield _table(
        ["accuracy when gamed by", *hardened.accuracy, "floor", "95% sampling\ninterval"],
        (
            [
                wording.label(name, audit),
                *map(_percent, audit.accuracy.values()),
                _percent(audit.floor) if audit.exact_search else "-",
                _interval(audit, "cheaters"),
            ]
            for name, audit in audits.items()
        ),
    )
    yield from _worth(comparison)
    yield from _groups(plain, " for the plain model")
    yield from _groups(hardened, " for the hardened model")
    how = f"Learner: {comparison.learner}. Measured with {comparison.method}."
    yield _words(" ".join(filter(None, [how, wording.limit(comparison), _yardsticks(hardened)])))
    if comparison.choice:
        yield _words(comparison.choice)
    models_by_note: dict[str, list[str]] = {}
    for name, audit in audits.items():
        for note in [*audit.notes, *_doubts(audit)]:
            models_by_note.setdefault(note, []).append(phrases.MODELS[name].lower())
    for note, models in models_by_note.items():
        whose = "all models" if len(models) == len(audits) else "; ".join(models)
        yield _words(f"Note ({whose}): {note}")
    yield Group(
        _gamed("Simulated attacks on the plain model", plain),
        _gamed("Simulated attacks on the hardened model", hardened),
        _words(phrases.GAMED_MEANING),
    )
    yield _unchangeable(hardened)


def _monitoring(seen: Monitoring) -> Iterator[RenderableType]:
    yield Group(_words(monitoring.headline(seen), "bold"), _words(monitoring.evidence(seen)))
    if estimates := monitoring.estimates(seen):
        yield Group(*(_words(f"{figure} {meaning}.") for figure, meaning in estimates))
    yield _table(*monitoring.periods(seen))
    for _, title, legend, grid in monitoring.sections(seen):
        yield _labelled(title, legend)
        if grid.rows:
            yield _table(*grid)
    yield from map(_words, seen.notes)


def _worth(comparison: Comparison) -> Iterator[RenderableType]:
    """It takes many more fits, which only those who compare a policy wait for."""
    if not isinstance(comparison.estimator, Policy):
        yield _words("The report and `worth` rank the priced columns by what verifying would win.")
    elif comparison.worth.empty:
        yield _labelled("What to verify", wording.worth_legend(comparison))
    else:
        title = "What each check wins" if comparison["hardened"].checks else "What to verify"
        yield Group(_words(title, "bold"), _table(*wording.worth(comparison)))
        yield _words(wording.worth_legend(comparison))


def _headline(audit: Audit, whose: str = "") -> Group:
    figure = _percent(_leading(audit))
    if audit.exact_search:
        title = f"Floor{whose}: {figure} accuracy when the cheaters game it"
    else:
        title = f"Accuracy{whose} under the attacks found: {figure} when the cheaters game it"
    lines = [
        (
            _percent(_stopped(audit, "cheaters")),
            f"of cheaters are stopped if they game, and {_percent(_stopped(audit, 'nobody'))} if "
            "they do not",
        ),
        (_percent(audit.deserving_rejected["cheaters"]), "of deserving people are rejected"),
    ]
    if audit.checks:
        queue = f"are checked, and {_percent(audit.all_checked['cheaters'])} of all applicants"
        lines.append(
            (_percent(audit.deserving_checked["cheaters"]), f"of deserving people {queue}")
        )
    if (loss := phrases.losses(audit)) is not None:
        gamed, calm = phrases.money(loss["cheaters"], audit), phrases.money(loss["nobody"], audit)
        lines.append((gamed, f"is lost per applicant if cheaters game, and {calm} if they do not"))
    figures = (_words(f"{figure:>8} {meaning}") for figure, meaning in lines)
    expected = [_words(sentence)] if (sentence := phrases.expected(audit)) else []
    return Group(_words(title, "bold"), *figures, *expected)


def _losses(audit: Audit) -> Iterator[Table]:
    if (losses := phrases.losses(audit)) is None or audit.loss_parts is None:
        return
    parts, money = phrases.loss_parts(audit), partial(phrases.money, audit=audit)
    bound = "at most" if audit.exact_search else "at least"
    yield _table(
        ["who games", f"loss per applicant,\n{bound}", *map(_wrapped, parts.values())],
        (
            [who, money(loss), *(money(audit.loss_parts[who][part]) for part in parts)]
            for who, loss in losses.items()
        ),
    )


def _groups(audit: Audit, whose: str = "") -> Iterator[Group]:
    if audit.by_group is None:
        return
    headings, groups = phrases.group_lines(audit)
    lines = []
    for name, rows, cells in groups:
        figures, intervals = zip(*cells, strict=True)
        lines += [[name, f"{rows:,}", *figures], ["", "", *intervals]]
    title = f"By {audit.by_group.index.name}{whose}, with 95% sampling intervals"
    yield Group(_words(title, "bold"), _table(["group", "rows", *map(_wrapped, headings)], lines))


def _wrapped(heading: str) -> str:
    return fill(heading, 14)


def _leading(audit: Audit) -> float:
    return audit.floor if audit.exact_search else audit.accuracy["cheaters"]


def _stopped(audit: Audit, who: Scenario) -> float:
    return (audit.cheaters_stopped if audit.exact_search else audit.stopped_at_most)[who]


def _interval(audit: Audit, who: Scenario) -> str:
    """It lies around the bounds, so it says nothing about the attacks that probing found."""
    return _range(audit.intervals[who]) if audit.exact_search or who == "nobody" else "-"


def _yardsticks(audit: Audit) -> str:
    return (
        "Accuracy is weighted by the stakes: accepting everyone scores "
        f"{_percent(audit.accept_all)}, and rejecting everyone {_percent(audit.reject_all)}."
    )


def _doubts(audit: Audit) -> Iterator[str]:
    """A model that could only be probed has a note that says so, and no bounds worth showing."""
    if audit.exact_search and audit.unproven:
        yield (
            f"Rows that may have a way in that was not found: {audit.unproven:,}. They bound the "
            f"accuracy to {_range(audit.bounds['cheaters'])} if the cheaters game, and to "
            f"{_range(audit.bounds['everyone'])} if everyone does. The floor lets those cheaters "
            "in; the accuracy by scenario counts only the attacks found."
        )


def _gamed(title: str, audit: Audit) -> Text:
    shares = [f"{name} {share:.0%}".replace(" 0%", " <1%") for name, share in audit.gamed.items()]
    return _labelled(title, _some(shares, _MOST_GAMED) or _NO_ATTACK)


def _unchangeable(audit: Audit) -> Group:
    claim = "The floor holds" if audit.exact_search else "These figures hold"
    names = _some([str(name) for name in audit.unchangeable], _MOST_UNCHANGEABLE)
    columns = f"{names}. {claim} only if nobody can fake them." if audit.unchangeable else "none"
    lines = [_labelled("Assumed unchangeable", columns)]
    if checks := ", ".join(phrases.unforgeable(audit)):
        advice = f"{claim} only if nobody can pass these checks with false values."
        lines.append(_labelled("Assumed unforgeable", f"{checks}. {advice}"))
    return Group(*lines)


def _some(items: Sequence[str], most: int) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(box=None, pad_edge=False)
    for position, heading in enumerate(headings):
        table.add_column(heading, justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_words, row))
    return table


def _labelled(title: str, text: str) -> Text:
    return Text.assemble((f"{title}: ", "bold"), printable(text))


def _words(text: str, style: str = "") -> Text:
    """Rich reads markup in a string, but not in a `Text`."""
    return Text(printable(text), style)


def _percent(share: float) -> str:
    return f"{share:.1%}"


def _range(ends: tuple[float, float]) -> str:
    return f"{_percent(ends[0])} to {_percent(ends[1])}"
