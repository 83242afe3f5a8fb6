"""Runs the host and the loading benchmarks, and draws their speed-ups into docs/speed.svg."""

from __future__ import annotations

from pathlib import Path

import host
import loading
import matplotlib.pyplot as plt

if __name__ == "__main__":
    speedups = loading.run()
    print()
    speedups |= host.run()
    works = sorted(speedups, key=speedups.get)
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(8, 0.3 * len(works) + 1), layout="constrained")
    bars = axes.barh([work.replace("`", "") for work in works], [speedups[work] for work in works])
    axes.bar_label(bars, fmt="%.1fx", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("times faster than the peer, on one thread")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).parents[1] / "docs" / "speed.svg", metadata={"Date": None})
