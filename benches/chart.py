#!/usr/bin/env python3
"""Draws the chart in the README.

benches/versus-go.sh --tsv | benches/chart.py >docs/versus-go.svg
"""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path

Row = dict[str, str]

LEFT, TOP, ROW_HEIGHT, PLOT_WIDTH = 190, 50, 18, 520
SIZES = {"256": "256 B", "1024": "1 KiB", "16384": "16 KiB", "1048576": "1 MiB"}
MET, SHORT, INK, GRID = "#2b6cb0", "#dd8a2e", "#222", "#ddd"


def cell(row: Row) -> tuple[str, str, str]:
    return row["provider"], row["direction"], row["bytes"]


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{INK}">{words}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}" fill="{colour}"/>'


def draw(rows: list[Row], targets: list[Row]) -> Iterator[str]:
    target = {cell(row): float(row["times_go_config"]) for row in targets}
    times = [float(row["go_config_ns"]) / float(row["rust_ns"]) for row in rows]
    most = int(max(*times, *target.values())) + 1
    scale, width, height = PLOT_WIDTH / most, LEFT + PLOT_WIDTH + 50, TOP + ROW_HEIGHT * len(rows) + 10

    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="12">'
    yield box(0, 0, width, height, "#fff")
    yield text(LEFT, 18, "Times the speed of Go through its config. A tick is the target; orange is short of it.")
    for mark in range(1, most + 1, 2):
        yield box(LEFT + mark * scale, TOP - 6, 1, height - TOP, GRID)
        yield text(LEFT + mark * scale, TOP - 10, f"{mark}×", "middle")
    for i, (row, speed) in enumerate(zip(rows, times)):
        y, goal = TOP + i * ROW_HEIGHT, target[cell(row)]
        yield text(LEFT - 8, y + 11, f"{row['provider']} {row['direction']} {SIZES[row['bytes']]}", "end")
        yield box(LEFT, y + 1, speed * scale, 12, MET if speed >= goal else SHORT)
        yield box(LEFT + goal * scale - 1, y - 1, 2, 16, INK)
        yield text(LEFT + max(speed, goal) * scale + 6, y + 11, f"{speed:.1f}")
    yield "</svg>"


def main() -> None:
    with (Path(__file__).parent / "targets.tsv").open(encoding="utf-8") as targets:
        rows, goals = (list(csv.DictReader(table, delimiter="\t")) for table in (sys.stdin, targets))
    print(*draw(rows, goals), sep="\n")


if __name__ == "__main__":
    main()
