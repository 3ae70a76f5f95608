"""Runs ``uqhole fit``, ``validate``, ``test`` or ``predict``, and prints its metrics."""

import textwrap
from typing import Any

from uqhole.cli.help import full_help


def main(command: Any, flags: list[str]) -> int:
    if {"-h", "--help"} & set(flags):
        print(full_help(command), end="")
        raise SystemExit(0)
    from uqhole.cli.tables import print_metrics
    from uqhole.config.settings import from_flags
    from uqhole.model.decisions.deferral import ErrorLimit
    from uqhole.runs.launch import is_first_process, launch

    folder, metrics = launch(command, *from_flags(flags))
    if is_first_process():
        size = f"{metrics['parameters']:,} parameters a network, " if metrics["parameters"] else ""
        print(
            f"\n{metrics['method']}: {metrics['samples']} samples, {size}"
            f"{metrics['train_size']:,} training examples, "
            f"on {metrics['device']}"
        )
        print_metrics(metrics)
        if "temperature" in metrics:
            print(f"The temperature is {metrics['temperature']:.3g}")
        if "error_limit" in metrics:
            print(textwrap.fill(str(ErrorLimit(**metrics["error_limit"])), 100))
        if "drift" in metrics:
            print(textwrap.fill(metrics["drift"]["sentence"], 100))
        print(f"Results are in {folder / 'scores.csv' if command == 'predict' else folder}")
        if command == "fit":
            from uqhole.studies.report.run import add_run_report  # matplotlib is slow to import

            print(f"Report: {add_run_report(folder)}")
    return 0
