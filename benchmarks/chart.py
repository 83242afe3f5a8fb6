"""Draws the grid's speed-ups into docs/speed.svg, with a dot for each row."""

from __future__ import annotations

import statistics
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

TICKS = [0.5, 1, 2, 5, 10, 20, 50, 100]


def draw(groups: dict[str, list[float]]) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "grid"})
    figure, axes = plt.subplots(figsize=(8, 0.45 * len(groups) + 1), layout="constrained")
    spread = np.random.default_rng(0)
    for line, speedups in enumerate(groups.values()):
        ratios = np.array(speedups)
        heights = line + spread.uniform(-0.3, 0.3, len(ratios))
        for chosen, color in ((ratios >= 0.95, "tab:blue"), (ratios < 0.95, "tab:red")):
            axes.plot(ratios[chosen], heights[chosen], ".", color=color, alpha=0.5, markersize=4)
        axes.vlines(statistics.geometric_mean(speedups), line - 0.4, line + 0.4, color="black")
    axes.axvline(1, color="gray", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xticks(TICKS, [f"{tick}x" for tick in TICKS])
    axes.set_yticks(range(len(groups)), [f"{name} ({len(rows)})" for name, rows in groups.items()])
    axes.invert_yaxis()
    axes.set_xlabel("speed-up over the fastest peer (red: under 0.95x; bar: geometric mean)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).parents[1] / "docs" / "speed.svg", metadata={"Date": None})
