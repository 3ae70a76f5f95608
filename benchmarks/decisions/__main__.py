"""Prints the figures of the manual's pages on decisions: python -m benchmarks.decisions

It reads the data sets under $UQHOLE_DATA.
"""

import argparse
import warnings

from benchmarks.decisions import deferring, forecasting, monitoring, selecting


def main() -> None:
    parts = {
        "defer": deferring.main,
        "classes": selecting.classes,
        "features": selecting.features,
        "quantities": selecting.quantities,
        "cost": selecting.cost,
        "forecast": forecasting.main,
        "monitor": monitoring.main,
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.decisions", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    warnings.simplefilter("ignore")
    for name in parser.parse_args().only:
        parts[name]()


if __name__ == "__main__":
    main()
