"""Run the benchmark, and print each figure beside its peer's as a Markdown table."""

import argparse
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from . import chart
from .harness import Figure, measure

TOPICS = (
    "large small scale pages previews redaction turns journal catalog "
    "erasure fingerprints exports importing search langgraph_saver hosts cli server console postgres"
)


def amount(value: float, unit: str) -> str:
    steps = {
        "seconds": [(1, "s"), (1e-3, "ms"), (1e-6, "µs")],
        "bytes": [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB"), (1, "B")],
    }.get(unit, [(1, unit)])
    size, name = next((step for step in steps if value >= step[0]), steps[-1])
    return f"{float(f'{value / size:.3g}'):g} {name}"


def row(figure: Figure, runs: Sequence[Figure]) -> str:
    target = f"{figure.target:.3g}{', missed' * (figure.ratio < figure.target)}" if figure.target else ""
    ours, theirs = amount(figure.ours, figure.unit), amount(figure.theirs, figure.unit)
    ratio, low, high = (f"{float(f'{each.ratio:.3g}'):g}" for each in (figure, runs[0], runs[-1]))
    cells = figure.work, ours, figure.peer, theirs, ratio + f" ({low} to {high})" * (low != high), target
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def run_once(options: argparse.Namespace) -> Iterator[Figure]:
    for topic in options.topics or TOPICS.split():
        # A process of its own, so that no topic inherits another's warm caches, or a peer's leaks.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            yield from process.submit(measure, topic, options.scratch, options.quick, options.corpus).result()


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"any of: {TOPICS}")
    parser.add_argument("--corpus", type=Path, help="a folder of your own files, in place of the usual text")
    parser.add_argument("--scratch", type=Path, default=".", help="a folder on the disk to measure")
    parser.add_argument("--chart", type=Path, help="also draw the headline figures in this SVG file")
    parser.add_argument("--runs", type=int, default=1, help="show the median and range of this many runs")
    parser.add_argument("--quick", action="store_true", help="tiny inputs, only to show that it works")
    options = parser.parse_args()
    if unknown := set(options.topics) - set(TOPICS.split()):
        parser.error(f"no topic {min(unknown)!r}; the topics are {TOPICS}")
    if options.corpus and not any(
        path.is_file() and path.stat().st_size for path in options.corpus.rglob("*")
    ):
        parser.error(f"{options.corpus} is not a folder with files in it")

    print("| work | casstore | peer | peer's cost | peer ÷ casstore | target |\n|---|--:|---|--:|--:|---|")
    figures = []
    earlier = [list(run_once(options)) for _ in range(options.runs - 1)]
    for same in zip(run_once(options), *earlier, strict=True):
        runs = sorted(same, key=lambda figure: figure.ratio)
        figures.append(runs[(len(runs) - 1) // 2])
        print(row(figures[-1], runs), flush=True)
    if options.chart:
        options.chart.write_text(chart.draw(figures), encoding="utf-8")


if __name__ == "__main__":
    main()
