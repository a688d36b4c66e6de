"""The commands. Each imports what it needs when it runs, so that --help is instant."""

import sys
import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import gameproof as gp
from gameproof._util.errors import DataWarning, InputError, naming_files, suggestion
from gameproof._util.progress import progress
from gameproof.cli.cluster import connected
from gameproof.cli.messages import command_line, deliver, say
from gameproof.cli.outputs import check_output, check_report, write_editable

if TYPE_CHECKING:
    from distributed import Client

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Data = Annotated[
    Path,
    Argument(metavar="DATA", help="CSV, TSV, JSON Lines, xlsx, Parquet (file or folder), or mail."),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model file written by fit.")]
Json = Annotated[bool, Option("--json", help="Print the figures as JSON.")]
Report = Annotated[
    Path | None, Option(metavar="HTML", help="Also write a report, as one self-contained page.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Work on this Dask cluster. DATA must be Parquet.")
]
Force = Annotated[bool, Option("--force", help="Replace files that exist.")]
Categorical = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Read this column as categories, digits or not. Repeatable."),
]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"gameproof {gp.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Audit and train classifiers for decisions that people game. Start with: gameproof demo"""
    # The commands say the same in their own words, with the file's name.
    context.with_resource(warnings.catch_warnings(action="ignore", category=DataWarning))


@app.command()
def demo(
    out: Annotated[Path, Option(metavar="FOLDER", help="Where to leave the files.")] = Path(
        "gameproof-demo"
    ),
    force: Force = False,
) -> None:
    """Run the whole job on generated sign-up fraud."""
    from gameproof.demo import THREAT, signups

    data, later = out / "signups.csv", out / "later-signups.csv"
    threat, model, report = out / "threat.toml", out / "model.json", out / "report.html"
    tables = {data: signups(6000, seed=1), later: signups(2000, seed=2)}
    texts = {path: rows.to_csv(index=False, lineterminator="\n") for path, rows in tables.items()}
    out.mkdir(parents=True, exist_ok=True)
    write_editable(texts | {threat: THREAT}, force)
    say(
        "This demo runs on generated data: sign-ups to a service with a $20 bonus, 15% of",
        "them fraud. The signals that best reveal fraud are also the cheapest to fake.",
        "",
    )
    kept = [path for path in (model, report) if path.exists() and not force]
    _compare_and_save(
        data,
        threat,
        None if model in kept else model,
        None if report in kept else report,
        learner="logistic",
    )
    for path in kept:
        say(f"Kept {path}, which was there already; --force replaces it.")
    say(
        "",
        f"The data, the threat file, the model and the report are in {out}. Try:",
        command_line("audit", model, later, "--threat", threat),
        command_line("predict", model, later, "--out", out / "decisions.csv"),
        f"Then change a price in {threat}, and train again:",
        command_line("fit", data, "--threat", threat, "--out", model, "--report", report),
    )


@app.command()
def init(
    data: Data,
    favorable: Annotated[str, Option(metavar="VALUE", help="The label that people want.")],
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="The column of true labels. Mail needs none.")
    ] = None,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write.")] = Path("threat.toml"),
    categorical: Categorical = None,
    force: Force = False,
) -> None:
    """Write a commented threat file for you to fill in."""
    check_output(out, data)
    from gameproof.cli.inputs import described_rows, free_text, spelt_as_in
    from gameproof.cli.template import threat_template
    from gameproof.data.readers.folders import is_parquet
    from gameproof.data.readers.kinds import Kind

    if label is None:
        data.stat()  # the usual error for a missing file
        if not data.is_dir() or is_parquet(data):
            raise InputError(f"{data}: Name the column of true labels with --label.")
        label = "label"
    expected: dict[str, Kind] = dict.fromkeys(categorical or [], "text")
    rows = described_rows(data, expected | {label: []})
    (favorable,) = spelt_as_in(rows.kinds[label], [favorable])
    with naming_files(data):
        template = threat_template(rows.frame, label, favorable, free_text(rows), rows.count)
    write_editable({out: template}, force)
    repeated = [word for name in categorical or [] for word in ("--categorical", name)]
    say(
        f"Wrote {out}. Fill in the gain and the prices, then run:",
        command_line("fit", data, "--threat", out, "--out", "model.json", *repeated),
    )


@app.command()
def fit(
    data: Data,
    threat: Annotated[Path, Option(metavar="FILE", help="The threat file; init writes one.")],
    out: Annotated[Path, Option(metavar="MODEL", help="Where to save the model.")],
    learner: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="logistic, boosting, cutoff, nash, nash-svm or stackelberg. By default, the one "
            "with the best floor, validated within the training rows.",
        ),
    ] = None,
    test: Annotated[
        Path | None, Option(metavar="DATA", help="Test on these rows instead of cross-validating.")
    ] = None,
    order_by: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="Train on the earliest rows by this column, tune on the next, test on the latest.",
        ),
    ] = None,
    categorical: Categorical = None,
    report: Report = None,
    as_json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """Train a model that survives gaming, beside three baselines."""
    if test is not None and order_by is not None:
        raise InputError("--test and --order-by both choose the test rows. Give only one.")
    check_output(out, data, threat, test)
    check_report(report, data, threat, test, model=out)
    with connected(scheduler) as client:
        _compare_and_save(
            data, threat, out, report, learner, test, categorical, as_json, order_by, client
        )


@app.command()
def audit(
    model: Annotated[
        Path,
        Argument(metavar="MODEL", help="A model file written by fit, LightGBM, XGBoost or skops."),
    ],
    data: Data,
    threat: Annotated[
        Path | None,
        Option(metavar="FILE", help="The threat file. By default, the one that fit was given."),
    ] = None,
    threshold: Annotated[
        float | None,
        Option(
            metavar="P",
            help="Decide for class 1, or the label that sorts last, from this probability up.",
        ),
    ] = None,
    class_one: Annotated[
        str | None,
        Option(
            metavar="LABEL",
            help="The label that class 1 stands for, if the model knows only classes 0 and 1. "
            "By default, the one that sorts last.",
        ),
    ] = None,
    search_limit: Annotated[
        int | None,
        Option(metavar="N", min=1, help="The most search spent on a row. More proves more rows."),
    ] = None,
    run_pickled_code: Annotated[
        bool,
        Option(
            "--run-pickled-code",
            help="Load a pickle or joblib file. This runs any code in it, so trust its source.",
        ),
    ] = False,
    report: Report = None,
    as_json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """Measure how much of a model's accuracy survives gaming."""
    check_report(report, model, data, threat)
    from gameproof.cli.subject import audit_subject

    with connected(scheduler) as client:
        subject = audit_subject(model, data, threat, class_one, run_pickled_code, client)
        count, starts = subject.source.count, subject.source.starts
        with (
            naming_files(model, data, threat, starts=starts),
            progress(f"Auditing on {count:,} rows"),
        ):
            result = gp.audit(
                subject.model,
                subject.rows,
                subject.labels,
                subject.threat,
                threshold=threshold,
                search_limit=search_limit,
            )
        result.notes.extend(subject.notes)
        deliver(result, as_json, report)


@app.command()
def predict(
    model: Model,
    data: Data,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="A .csv, .tsv, .csv.gz or .parquet file. By default, print CSV."
        ),
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Decide on each row. A positive score means accepted."""
    if out is not None:
        check_output(out, model, data)
    from gameproof.cli.decisions import Decisions
    from gameproof.data.readers.predictions import PredictionFile, write_text
    from gameproof.models.foreign_files import format_of

    file = None if out is None else PredictionFile.named(out)
    if kind := format_of(model):
        raise InputError(
            f"{model}: This is a {kind} file, which only audit reads. Predict with its own library."
        )
    fitted = gp.load(model)
    with connected(scheduler) as client, progress("Deciding") if file else nullcontext():
        decisions = Decisions(data, fitted, client)
        if file is None:
            write_text(decisions, sys.stdout.buffer)
            sys.stdout.flush()
            return
        file.save(decisions)
    say(f"Wrote {out}: {decisions.accepted:,} of {decisions.rows:,} rows are accepted.")


def _compare_and_save(
    data: Path,
    threat: Path,
    out: Path | None,
    report: Path | None,
    learner: str | None = None,
    test: Path | None = None,
    categorical: list[str] | None = None,
    as_json: bool = False,
    order_by: str | None = None,
    client: "Client | None" = None,
) -> None:
    from gameproof.cli.inputs import label_of, testing_rows, threat_as_spelt, training_rows
    from gameproof.cli.oddities import oddities_in
    from gameproof.evaluation.choosing import candidates
    from gameproof.learners import LEARNERS
    from gameproof.learners.linear import LinearLearner

    if learner is not None and learner not in LEARNERS:
        raise InputError(f"Unknown --learner {learner!r}. {suggestion(learner, LEARNERS)}")
    game = gp.Threat.from_toml(threat)
    label = label_of(game, threat)
    with naming_files(threat):
        is_linear = isinstance(candidates(learner, game)[0], LinearLearner)
    training = training_rows(data, game, threat, categorical or [], order_by, client, is_linear)
    unseen = None if test is None else testing_rows(test, training, game, client)
    rows, count, game = training.frame, training.count, threat_as_spelt(game, training.kinds)
    game.keep = [*dict.fromkeys([*game.keep, *(categorical or [])])]
    # If both tables are in partitions, an error does not say whose it means.
    starts = [each.starts for each in (training, unseen) if each is not None and each.starts]
    with (
        naming_files(data, test, threat, starts=starts[0] if len(starts) == 1 else ()),
        progress(f"Training and auditing on {count:,} rows"),
    ):
        split = None if unseen is None else (unseen.frame, unseen.frame[label])
        comparison = gp.compare(rows, rows[label], game, learner, split, order_by=order_by)
        if out is not None:
            # Saved before printing, so that a pipe closed early does not cost the model.
            gp.save(fitted := comparison.estimator.fit(rows, rows[label]), out)
            if test is not None and unseen is not None:
                oddities_in(unseen, fitted.categories_).mention(test)
    deliver(comparison, as_json, report)
    if out is not None:
        say("", f"Saved the hardened model, trained on all {count:,} rows, to {out}.")
