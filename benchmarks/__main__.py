"""Measure gameproof against its peers and print Markdown tables."""

import argparse
import os
from pathlib import Path

from benchmarks import (
    accuracy,
    cutoff,
    finite,
    fit,
    games,
    mail,
    pieces,
    response,
    strategic_ml,
    trees,
)
from benchmarks.harness import Settings, Skipped, machine, markdown

# Each takes the settings and yields table rows. Its docstring is the table's caption.
BENCHMARKS = {
    "floors": accuracy.floors,
    "rare-cheaters": accuracy.rare_cheaters,
    "serm": accuracy.serm,
    "strategic-ml": strategic_ml.run,
    "fit": fit.run,
    "response": response.run,
    "cutoff": cutoff.run,
    "shortcut": pieces.shortcut,
    "pieces": pieces.run,
    "finite": finite.run,
    "games": games.run,
    "game-solvers": games.solvers,
    "trees": trees.run,
    "trees-wide": trees.wide,
    "any-model": trees.any_model,
    "boosting": trees.boosting,
    "boosting-fit": trees.boosting_fit,
    "spamassassin": mail.spamassassin,
    "text-fit": mail.text_fit,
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
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in BENCHMARKS]:
        parser.error(f"no benchmark {unknown[0]!r}; choose from {', '.join(BENCHMARKS)}")
    return arguments


def main():
    arguments = parse_arguments()
    settings = Settings(arguments.data, arguments.size)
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
