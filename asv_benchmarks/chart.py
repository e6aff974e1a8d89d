"""Draw docs/speed.png from the tables in docs/benchmarks.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
SHOWN = r"Forward(?!, (sparse|int8)| tree)|Backward, 1,|Floating|Exhaustive|PCA|LDA"

rows = [line.split(" | ") for line in (DOCS / "benchmarks.md").read_text("utf-8").splitlines()]
rows = [row for row in rows if len(row) == 6 and re.match(rf"\| ({SHOWN})", row[0])]
ratios = [float(row[4].replace(",", "").rstrip("×")) for row in rows]

figure, ax = plt.subplots(figsize=(9, 0.27 * len(rows) + 0.7), layout="constrained")
bars = ax.barh(range(len(rows)), [ratio - 1 for ratio in ratios], left=1)
ax.bar_label(bars, [f"{row[4]} {row[2]}" for row in rows], padding=3, fontsize=8)
ax.set_yticks(range(len(rows)), [row[0][2:] for row in rows], fontsize=8)
ax.set(xscale="log", xlim=(0.7, 1e6), ylim=(len(rows) - 0.4, -0.6), xlabel="times as fast")
figure.savefig(DOCS / "speed.png", dpi=90)
