from __future__ import annotations

import argparse
import dataclasses
import importlib
import json
import os
import resource

from lab.host import BUILD, SOURCE

from bench import chart
from bench.figure import Figure

# Each is a module with `measure`, which yields figures.
BENCHMARKS = [
    "service",
    "release",
    "crowds",
    "hosts",
    "links",
    "burpui",
    "sites",
    "gateway",
    "memory",
    "fleet",
    "health",
    "events",
    "catalog",
    "restore",
    "chaos",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench")
    parser.add_argument("names", nargs="*", metavar="NAME", help="all, if none is named")
    parser.add_argument("--list", action="store_true", help="name the benchmarks")
    parser.add_argument("--chart", action="store_true", help="draw docs/speed.svg from past runs")
    args = parser.parse_args()
    if args.chart:
        (SOURCE / "docs/speed.svg").write_text(chart.draw())
        return
    if unknown := set(args.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is named {unknown.pop()}: see --list")

    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for name in args.names or BENCHMARKS:
        module = importlib.import_module(f"bench.{name}")
        if args.list:
            print(f"{name:10} {module.__doc__}")
            continue
        print(
            f"\n{name}: {module.__doc__} ({os.cpu_count()} cores)\n\n{Figure.HEADING}", flush=True
        )
        figures = []
        for figure in module.measure():
            print(figure.row(), flush=True)
            figures.append(dataclasses.asdict(figure))
        (BUILD / f"bench/{name}.json").write_text(json.dumps(figures, indent=1))


main()
