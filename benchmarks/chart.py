"""Draws the README's chart from the summary table of docs/performance.md."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"

if __name__ == "__main__":
    summary = (DOCS / "performance.md").read_text("utf-8").split("## Summary")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (.+?) \| (.+?) \| ([\d.]+) \| ([\d.]+) \|", summary, re.MULTILINE)[::-1]
    labels = [f"{task}\nagainst {peer}" for task, peer, _, _ in rows]
    means, leasts = ([float(row[column]) for row in rows] for column in (2, 3))

    figure = Figure((9, 0.5 * len(rows) + 0.8), layout="constrained")
    ax = figure.subplots()
    bars = ax.barh(labels, [mean - 1 for mean in means], 0.6, left=1, label="geometric mean")
    ax.bar_label(bars, [f"{mean:g}" for mean in means], padding=6)
    ax.plot(leasts, labels, "d", color="black", markersize=5, label="worst case")
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", xlim=(0.25, 1.6 * max(means)), xlabel="times as fast, on two cores")
    ticks = [tick for tick in (0.5, 1, 2, 4, 8, 16, 32) if tick < 1.6 * max(means)]
    ax.set_xticks(ticks, map(str, ticks))
    ax.minorticks_off()
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="upper right", frameon=False)
    figure.savefig(DOCS / "speed.png", dpi=90)
