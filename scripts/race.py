#!/usr/bin/env python3
"""Races coding agents on the same scripted work, so that only an agent's own cost is measured.

Lower is better in every row. See docs/performance.md.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

from racing.agents import AGENTS, build_lathe, install_peers
from racing.place import keep_to_loopback
from racing.scenarios import SCENARIOS, Figures


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    possible = [name for name in SCENARIOS if name != "big" or "RACE_BIG" in os.environ]
    add("--install", action="store_true", help="install the peers, and race nothing")
    add("-a", "--agents", nargs="+", choices=[*AGENTS, "all"], default=["lathe"])
    add("-s", "--scenarios", nargs="+", choices=possible, default=possible, help="big needs RACE_BIG")
    return parser.parse_args()


def measure(scenario: str, agent: str) -> Figures:
    """In a new process: one that has held huge requests is slow to fork, which would count as start-up."""
    with ProcessPoolExecutor(max_workers=1) as pool:
        return pool.submit(SCENARIOS[scenario], agent).result()


def print_table(agents: list[str], rows: dict[str, Figures]) -> None:
    print(f"| | {' | '.join(agents)} |\n|---|{'--:|' * len(agents)}")
    for row, figures in rows.items():
        cells = (f"{figures[agent]:,.1f}" if agent in figures else "failed" for agent in agents)
        print(f"| {row} | {' | '.join(cells)} |")


def main() -> int:
    arguments = parse_arguments()
    if arguments.install:
        install_peers()
        return 0
    build_lathe()
    keep_to_loopback()
    agents = list(AGENTS) if "all" in arguments.agents else arguments.agents
    rows: dict[str, Figures] = {}
    status = 0
    for scenario in arguments.scenarios:
        for agent in agents:
            try:
                for row, figure in measure(scenario, agent).items():
                    rows.setdefault(row, {})[agent] = figure
            except (RuntimeError, OSError, StopIteration, subprocess.TimeoutExpired) as error:
                print(f"{agent} failed {scenario}: {error}", file=sys.stderr)
                status = 1
    print_table(agents, rows)
    return status


if __name__ == "__main__":
    sys.exit(main())
