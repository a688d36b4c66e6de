"""What the experiments share: the command line, intervals, tables and plots."""

import argparse
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.harness import Settings, Skipped, markdown, peer

# Okabe and Ito's palette, which stays distinct under colour blindness.
COLORS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#888888"]


def command(run, description):
    """Call `run(settings, out)` with the data folder and the folder for figures."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER", help="the public data sets")
    parser.add_argument("--out", type=Path, default=Path("docs/figures"), help="for the figure")
    arguments = parser.parse_args()
    try:
        peer("matplotlib")
        run(Settings(arguments.data, size=1.0), arguments.out)
    except Skipped as reason:
        parser.error(str(reason).replace("with --data", "as DATA_FOLDER"))


def interval(values):
    """The mean over the first axis, and half the width of its 95% Student interval."""
    values = np.asarray(values, float)
    return values.mean(axis=0), stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)


def cell(values, form=".3f"):
    """Repeated measurements as 'mean ± half-width'."""
    mean, half = interval(values)
    return f"{mean:{form}} ± {half:{form.lstrip('+')}}"


def table(caption, rows):
    """Print dicts with the same keys as a Markdown table."""
    print(markdown(caption, list(rows)), end="\n\n", flush=True)


def panels(rows, columns, **options):
    """A figure and a flat list of its axes. The options go to `Figure.subplots`."""
    size = (3.7 * columns, 3.1 * rows)
    figure = peer("matplotlib.figure").Figure(figsize=size, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for axis in axes:
        axis.set_prop_cycle(color=COLORS)
        axis.spines[["top", "right"]].set_visible(False)
        axis.grid(alpha=0.25)
    return figure, axes


def band(axis, x, values, label=None, **style):
    """Draw the mean of `values`, one row per repeat, inside its 95% interval."""
    mean, half = interval(values)
    (line,) = axis.plot(x, mean, label=label, **style)
    axis.fill_between(x, mean - half, mean + half, color=line.get_color(), alpha=0.18, lw=0)


def save(figure, out, name):
    """Write NAME.png with a palette, which makes it a third of the size."""
    out.mkdir(parents=True, exist_ok=True)
    path = out / f"{name}.png"
    figure.savefig(path, dpi=100)
    with peer("PIL.Image").open(path) as picture:
        small = picture.convert("RGB").quantize(256, method=2)
    small.save(path, optimize=True)
