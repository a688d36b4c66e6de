"""Measure gameproof against its peers and print Markdown tables."""

import argparse
import os
from pathlib import Path

from benchmarks import (
    accuracy,
    alarms,
    cat_boost,
    cluster,
    cutoff,
    estimates,
    export,
    finite,
    fit,
    games,
    groot,
    keys,
    kinds,
    mail,
    monitoring,
    networks,
    one_row,
    pieces,
    policy,
    response,
    robustness,
    rounds,
    scale,
    scorecards,
    strategic_ml,
    trees,
    waits,
)
from benchmarks.harness import Settings, Skipped, machine, markdown

# Each takes the settings and yields table rows. Its docstring is the table's caption.
BENCHMARKS = {
    "floors": accuracy.floors,
    "rare-cheaters": accuracy.rare_cheaters,
    "policies": policy.floors,
    "policy-limits": policy.limits,
    "policy-fit": policy.fit,
    "serm": accuracy.serm,
    "strategic-ml": strategic_ml.run,
    "fit": fit.run,
    "response": response.run,
    "one-row": one_row.run,
    "cutoff": cutoff.run,
    "shortcut": pieces.shortcut,
    "pieces": pieces.run,
    "finite": finite.run,
    "games": games.run,
    "game-solvers": games.solvers,
    "scorecards": scorecards.run,
    "curves": scorecards.audits,
    "trees": trees.run,
    "trees-wide": trees.wide,
    "veritas": robustness.veritas,
    "catboost": cat_boost.run,
    "kinds": kinds.run,
    "keys": keys.run,
    "networks": networks.run,
    "any-model": trees.any_model,
    "boosting": trees.boosting,
    "boosting-fit": trees.boosting_fit,
    "groot": groot.run,
    "spamassassin": mail.spamassassin,
    "text-fit": mail.text_fit,
    "word-prices": mail.word_prices,
    "monitor-speed": monitoring.speed,
    "rounds": rounds.run,
    "false-alarms": alarms.false_alarms,
    "power": alarms.power,
    "inspections": alarms.inspections,
    "estimates": estimates.run,
    "refits": estimates.refits,
    "waits": waits.run,
    "export": export.run,
    "scale": scale.run,
    "cluster": cluster.run,
}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}")
    parser.add_argument(
        "--data",
        type=Path,
        metavar="FOLDER",
        default=os.environ.get("GAMEPROOF_DATA"),
        help="the public data sets (default: $GAMEPROOF_DATA)",
    )
    parser.add_argument("--size", type=float, default=1.0, help="multiplies generated row counts")
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="WORDS",
        help='the lines of scale and waits that have these words, such as "audit wide"; repeatable',
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in BENCHMARKS]:
        parser.error(f"no benchmark {unknown[0]!r}; choose from {', '.join(BENCHMARKS)}")
    return arguments


def main():
    arguments = parse_arguments()
    settings = Settings(arguments.data, arguments.size, tuple(arguments.only))
    print(machine())
    for name in arguments.names or BENCHMARKS:
        benchmark = BENCHMARKS[name]
        print(f"\n## {name}\n", flush=True)
        try:
            print(markdown(benchmark.__doc__, list(benchmark(settings))), flush=True)
        except Skipped as reason:
            print(f"Skipped: {reason}.")


if __name__ == "__main__":
    main()
