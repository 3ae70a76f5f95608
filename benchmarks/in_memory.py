"""A tiny fit in memory, against `uqhole.fit` here and in the last release: python -m benchmarks.in_memory"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import row, table
from benchmarks.waiting import RELEASE, released

CASES = {
    "logistic regression, 10 members": "linear",
    "the default forest": "forest",
    "InfiniteNetwork": "infinite",
}
# Run in each version's own interpreter. The first round pays for the imports, and does not count.
SCRIPT = """
import json, statistics, sys, time, warnings
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
import uqhole

warnings.simplefilter("ignore")
x, y = make_classification(200, 10, random_state=0)
methods = {"linear": ("Estimator", {"estimator": LogisticRegression()}), "forest": ("Estimator", {}),
           "infinite": ("InfiniteNetwork", {})}

def fit(name, options):
    if sys.argv[1] == "memory":
        return uqhole.Classifier(getattr(uqhole, name)(**options)).fit(x, y)
    settings = {"model": name, "data.dataset": (x, y), "trainer.enable_progress_bar": False}
    return uqhole.fit(settings, {f"model.{key}": value for key, value in options.items()})

def seconds(method):
    started = time.perf_counter()
    fit(*method)
    return time.perf_counter() - started

print(json.dumps({k: statistics.median([seconds(m) for _ in range(6)][1:]) for k, m in methods.items()}))
"""


def timed(tree: Path, how: str, scratch: str) -> dict[str, float]:
    environment = os.environ | {"PYTHONPATH": str(tree)}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, how], cwd=scratch, env=environment)
    return json.loads(output.splitlines()[-1])


def main() -> None:
    with TemporaryDirectory() as scratch:
        release = released(Path(scratch))
        then, now, memory = (
            timed(*side, scratch) for side in ((release, "run"), (Path.cwd(), "run"), (Path.cwd(), "memory"))
        )
    table("200 rows of 10 columns", f"`uqhole.fit` at {RELEASE}", "`uqhole.fit`", "`Classifier`", "Share")
    for name, key in CASES.items():
        row(name, *(f"{side[key]:.2f} s" for side in (then, now, memory)), f"{memory[key] / then[key]:.0%}")


if __name__ == "__main__":
    main()
