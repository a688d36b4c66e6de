"""The monitor's test for a jump, at every cut of New York's restaurant inspection scores."""

import pandas as pd
from scipy.special import ndtri

from benchmarks.alarms import LEVEL, inspection_jumps
from benchmarks.experiments.figures import COLORS, command, panels, save

GRADES = {13: "A", 27: "B"}  # the highest score of each
SHOWN = 45


def run(settings, out):
    counts = pd.read_csv(settings.file("inspections.csv"), index_col="score")
    z = pd.Series({cut: jump.z for cut, jump in inspection_jumps(settings).items()})
    figure, (left, right) = panels(1, 2)
    for column, label in [("initial", "first visit"), ("reinspection", "second visit")]:
        shares = (100 * counts[column] / counts[column].sum()).loc[:SHOWN]
        left.step(shares.index, shares, where="mid", label=label)
    left.set(xlabel="score (low is good)", ylabel="% of inspections")
    left.legend(frameon=False)
    right.plot(z.dropna(), ".-", lw=1)
    right.axhline(-ndtri(LEVEL), color=COLORS[1], ls="--", lw=1, label="alarm at 5%")
    right.set(xlabel="highest score that passes", ylabel="z of the jump")
    right.legend(frameon=False)
    for cut, grade in GRADES.items():
        left.axvline(cut + 0.5, color=COLORS[7], ls=":", lw=1)
        right.annotate(f"{cut}: {grade}", (cut, z[cut]), (4, -4), textcoords="offset points")
    save(figure, out, "inspections")


if __name__ == "__main__":
    command(run, __doc__)
