"""The commands. Each imports what it needs when it runs, so that --help is instant."""

import sys
import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import gameproof as gp
from gameproof._util.errors import DataWarning, InputError, naming_files
from gameproof._util.progress import progress
from gameproof._util.startup import loading
from gameproof.cli.cluster import connected
from gameproof.cli.gate import gate
from gameproof.cli.messages import command_line, deliver, say
from gameproof.cli.outputs import check_output, check_report, write_editable
from gameproof.cli.shares import share_of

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
AnyModel = Annotated[
    Path,
    Argument(metavar="MODEL", help="A file written by fit, LightGBM, XGBoost, CatBoost or skops."),
]
ThreatFile = Annotated[
    Path | None,
    Option(metavar="FILE", help="The threat file. By default, the one that fit was given."),
]
Threshold = Annotated[
    float | None,
    Option(
        metavar="P",
        help="Decide for class 1, or the label that sorts last, from this probability up.",
    ),
]
SearchLimit = Annotated[
    int | None,
    Option(metavar="N", min=1, help="The most search spent on a row. More proves more rows."),
]
Force = Annotated[bool, Option("--force", help="Replace files that exist.")]
Categorical = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Read this column as categories, digits or not. Repeatable."),
]
MaxRejected = Annotated[
    str | None,
    Option(metavar="P", help="Reject at most this share of deserving people: 0.05 or 5%."),
]
By = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Also give the figures for each value of this column."),
]
Checked = Annotated[
    str | None,
    Option(metavar="NAME", help="The rows hold what this check of a policy has verified."),
]
ClassOne = Annotated[
    str | None,
    Option(
        metavar="LABEL",
        help="The label that class 1 stands for, if the model knows only classes 0 and 1. "
        "By default, the one that sorts last.",
    ),
]
RunPickledCode = Annotated[
    bool,
    Option(
        "--run-pickled-code",
        help="Load a pickle or joblib file. This runs any code in it, so trust its source.",
    ),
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
    data, later = out / "signups.csv", out / "later-signups.csv"
    threat, model, report = out / "threat.toml", out / "model.json", out / "report.html"
    plain, month = out / "plain-model.json", out / "gamed-signups.csv"
    with loading():
        from gameproof.search.warm_up import compiling_search

    with compiling_search():
        with loading():
            from gameproof.cli.fitting import Fit
            from gameproof.demo import POLICY, THREAT, gamed, plain_model, signups

        tables = {data: signups(6000, seed=1), later: signups(2000, seed=2)}
        unhardened = plain_model(tables[data])
    tables[month] = gamed(signups(6000, seed=3), unhardened)
    texts = {path: rows.to_csv(index=False, lineterminator="\n") for path, rows in tables.items()}
    out.mkdir(parents=True, exist_ok=True)
    write_editable(texts | {threat: THREAT + POLICY}, force)
    say(
        "This demo runs on generated data: sign-ups to a service with a $20 bonus, 15% of",
        "them fraud. The signals that best reveal fraud are also the cheapest to fake.",
        "",
    )
    kept = [path for path in (model, report, plain) if path.exists() and not force]
    if plain not in kept:
        gp.save(unhardened, plain)
    Fit(data, threat, "logistic").run(
        None if model in kept else model, None if report in kept else report
    )
    again = "--threat", threat, "--out", model, "--report", report, "--learner", "logistic"
    for path in kept:
        say(f"Kept {path}, which was there already; --force replaces it.")
    say(
        "",
        f"The data, the threat file, the policy and the report are in {out}. Try:",
        command_line("audit", model, later, "--threat", threat),
        command_line("predict", model, later, "--out", out / "decisions.csv"),
        "In a later month, some cheaters game the plain model. See it without labels:",
        command_line("monitor", plain, month, "--before", data),
        f"Then change a price or a limit in {threat}, and train again:",
        command_line("fit", data, *again),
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
    with loading():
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
        f"Wrote {out}. Fill in the gain, the prices and max_rejected, then run:",
        command_line("fit", data, "--threat", out, "--out", "model.json", *repeated),
    )


@app.command()
def fit(
    data: Data,
    threat: Annotated[Path, Option(metavar="FILE", help="The threat file; init writes one.")],
    out: Annotated[Path, Option(metavar="MODEL", help="Where to save the model.")],
    max_rejected: MaxRejected = None,
    max_checked: Annotated[
        str | None,
        Option(metavar="P", help="Ask at most this share of deserving people for proof."),
    ] = None,
    current: Annotated[
        Path | None,
        Option(metavar="MODEL", help="Compare with this model too: any file that audit takes."),
    ] = None,
    class_one: ClassOne = None,
    run_pickled_code: RunPickledCode = False,
    by: By = None,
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
    retrain: Annotated[
        int | None,
        Option(
            metavar="ROUNDS",
            min=1,
            help="Also compare with a plain model that was gamed and retrained so many times.",
        ),
    ] = None,
    categorical: Categorical = None,
    report: Report = None,
    as_json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """Train a policy or a model that survives gaming, beside baselines."""
    if test is not None and order_by is not None:
        raise InputError("--test and --order-by both choose the test rows. Give only one.")
    if current is None and (class_one is not None or run_pickled_code):
        raise InputError("--class-one and --run-pickled-code go with --current MODEL. Add that.")
    limits = share_of(max_rejected, "--max-rejected"), share_of(max_checked, "--max-checked")
    check_output(out, data, threat, test, current)
    check_report(report, data, threat, test, current, model=out)
    with loading():
        from gameproof.cli.fitting import Fit
        from gameproof.cli.subject import ModelFile

    file = None if current is None else ModelFile(current, class_one, run_pickled_code)
    with connected(scheduler) as client:
        rows = test, order_by, categorical or []
        job = Fit(data, threat, learner, *rows, *limits, file, by, client, retrain)
        job.run(out, report, as_json)


@app.command()
def audit(
    model: AnyModel,
    data: Data,
    threat: ThreatFile = None,
    threshold: Threshold = None,
    max_rejected: MaxRejected = None,
    by: By = None,
    fail_under: Annotated[
        str | None,
        Option(metavar="FLOOR", help="Exit with 1 unless this floor is proven: 0.8 or 80%."),
    ] = None,
    class_one: ClassOne = None,
    search_limit: SearchLimit = None,
    run_pickled_code: RunPickledCode = False,
    report: Report = None,
    as_json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """Measure how much of a model's accuracy survives gaming."""
    if threshold is not None and max_rejected is not None:
        raise InputError("--threshold and --max-rejected both set the threshold. Give only one.")
    limit = share_of(max_rejected, "--max-rejected")
    least = share_of(fail_under, "--fail-under", one_is_all=True)
    if least is not None and limit is not None:
        raise InputError(
            "--fail-under judges the rule that will be deployed, and --max-rejected would choose "
            "another threshold on these rows. Leave it out, or give yours as --threshold."
        )
    check_report(report, model, data, threat)
    with loading():
        from gameproof.cli.inputs import grouping
        from gameproof.cli.subject import ModelFile, audit_subject
        from gameproof.evaluation import auditing

    file = ModelFile(model, class_one, run_pickled_code)
    with connected(scheduler) as client:
        subject = audit_subject(file, data, threat, by, client)
        count, starts = subject.source.count, subject.source.starts
        with (
            naming_files(model, data, threat, starts=starts),
            progress(f"Auditing on {count:,} rows"),
        ):
            result = auditing.audit(
                subject.model,
                subject.rows,
                subject.labels,
                subject.threat,
                threshold=threshold,
                search_limit=search_limit,
                max_rejected=limit,
                by=grouping(by, subject.source, data),
            )
        result.notes.extend(subject.notes)
        deliver(result, as_json, report)
    if least is not None:
        passes, reason = gate(result, least)
        say("", reason)
        raise typer.Exit(0 if passes else 1)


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
    checked: Checked = None,
    scheduler: Scheduler = None,
) -> None:
    """Decide on each row. A policy accepts, checks or rejects, and gives its reasons."""
    if out is not None:
        check_output(out, model, data)
    with loading():
        from gameproof.cli.decisions import Decisions, require_check
        from gameproof.data.readers.predictions import PredictionFile, write_text
        from gameproof.fitted.model_file import read_model
        from gameproof.models.file_formats import format_of

    file = None if out is None else PredictionFile.named(out)
    if kind := format_of(model):
        raise InputError(
            f"{model}: This is a {kind} file, which only audit and monitor read. "
            "Predict with its own library."
        )
    fitted = read_model(model)
    with naming_files(model):
        require_check(fitted, checked)
    with connected(scheduler) as client, progress("Deciding") if file else nullcontext():
        decisions = Decisions(data, fitted, checked, client)
        if file is None:
            write_text(decisions, sys.stdout.buffer)
            sys.stdout.flush()
            return
        file.save(decisions)
    say(f"Wrote {out}: {decisions.summary()}")


@app.command()
def export(
    model: Model,
    out: Annotated[Path, Option(metavar="FILE", help="A .sql or .onnx file.")],
    dialect: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="duckdb (the default), sqlite, postgres, bigquery, snowflake or spark.",
        ),
    ] = None,
    table: Annotated[
        str | None, Option(metavar="NAME", help="The table that the SQL reads. By default, data.")
    ] = None,
    checked: Checked = None,
) -> None:
    """Write a model as SQL or ONNX, and check that it decides alike."""
    check_output(out, model)
    with loading():
        from gameproof import exporting
        from gameproof.fitted.model_file import read_model
        from gameproof.models.file_formats import format_of

    if kind := format_of(model):
        raise InputError(
            f"{model}: This is a {kind} file, which only audit and monitor read. "
            "Export with its own library."
        )
    with progress("Exporting"), warnings.catch_warnings(record=True) as caught:
        exporting.export(read_model(model), out, dialect, table, checked)
    for warning in caught:
        say(str(warning.message))
    tried = "It" if dialect in (None, "duckdb", "sqlite") else "Translated and run in DuckDB, it"
    say(f"Wrote {out}. {tried} decides as the model does at every split, bound and category.")


@app.command()
def monitor(
    model: AnyModel,
    data: Data,
    before: Annotated[
        Path | None,
        Option(metavar="DATA", help="Earlier rows to compare with. Any labels in them are used."),
    ] = None,
    threat: ThreatFile = None,
    write_threat: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the threat with the estimated gain and share."),
    ] = None,
    allow_lower: Annotated[
        bool, Option("--allow-lower", help="Let --write-threat lower the gain and the share too.")
    ] = False,
    fail_on_gaming: Annotated[
        bool,
        Option("--fail-on-gaming", help="Exit with 1 on an alarm, and with 3 if it cannot tell."),
    ] = False,
    threshold: Threshold = None,
    class_one: ClassOne = None,
    search_limit: SearchLimit = None,
    run_pickled_code: RunPickledCode = False,
    report: Report = None,
    as_json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """See whether people game a model after launch. This needs no labels."""
    if write_threat is None and allow_lower:
        raise InputError("--allow-lower goes with --write-threat FILE. Add that.")
    check_report(report, model, data, before, threat)
    if write_threat is not None:
        check_output(write_threat, model, data, before, option="--write-threat")
        if report is not None and report.resolve() == write_threat.resolve():
            raise InputError(f"{report}: The threat goes here too. Give --report another name.")
        if threat is None and write_threat.is_file():
            say(f"{write_threat}: This file exists, so it serves as --threat too.")
            threat = write_threat
    with loading():
        from gameproof.cli.monitoring import Monitor
        from gameproof.cli.subject import ModelFile

    file = ModelFile(model, class_one, run_pickled_code)
    with connected(scheduler) as client:
        job = Monitor(file, data, before, threat, threshold, search_limit, allow_lower, client)
        verdict = job.run(write_threat, report, as_json)
    if fail_on_gaming:
        raise typer.Exit({"none": 0, "gaming": 1, "unknown": 3}[verdict])
