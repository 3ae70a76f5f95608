"""Whether mending harms a classifier's probabilities, with and without `val`, down to two rows a class."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

import uqhole
from benchmarks.answers import features
from benchmarks.mending.networks import CLASSES, drawn
from tests.laws.mended.kinds import KINDS
from tests.laws.mended.rows import TRAIN, people


def _judged(case: str, rows: str, trained, train, val, test, seed: int):
    for setting, given in (("with val", val), ("without val", None)):
        found = uqhole.mend(trained, *train, val=given, seed=seed).evaluate(*test)
        ratio = found["test/nll"] / found["test/own_nll"]
        yield {"case": f"{case}, {rows}, {setting}", "NLL ratio": ratio, "flagged": found["test/flagged"]}


def zoo(seeds):
    """Mend each of the law tests' classifiers that has probabilities of its own."""
    for name, kind in KINDS.items():
        if not isinstance(kind.target, str) or TRAIN[kind.target].dtype.kind == "f":
            continue

        def labelled(table: pd.DataFrame, kind=kind):
            return kind.holding.own(table), table[kind.target]

        torch.manual_seed(0)
        trained = kind.train(*labelled(TRAIN))
        if kind.ask(trained, labelled(TRAIN)[0]).probabilities is None:
            continue
        for seed in seeds:
            val, test = labelled(people(200, 2 * seed)), labelled(people(500, 2 * seed + 1))
            yield from _judged(name, "all rows", trained, labelled(TRAIN), val, test, seed)


def digits(seeds, out: Path):
    network, x, y = features.digit_network(out)
    for seed in seeds:
        test = drawn("mnist", "test", lambda label: label < CLASSES, 2000, seed)
        order = np.random.default_rng(seed).permutation(9000)
        ranks = pd.Series(y[order].numpy()).groupby(y[order].numpy()).cumcount().to_numpy()
        for count in (2, 20, 500):
            rows = order[ranks < count]
            train, val = (x[rows], y[rows]), (x[9000:], y[9000:])
            yield from _judged("MNIST CNN", f"{count} rows a class", network, train, val, test, seed)
