"""How often the forecast's 80% interval holds what twice the data really buys a Gaussian process."""

import math

import numpy as np
import pandas as pd
import torch

from benchmarks.decisions.selecting import class_tables, quantity_tables
from uqhole.model.decisions.selection import Selector, score
from uqhole.studies.check.forecast import forecast


def main() -> None:
    held, widths = [], []
    for _, x, y in [*class_tables(), *quantity_tables()]:
        selector = Selector("columns", not y.is_floating_point())
        measure = "accuracy" if selector.classifies else "r2"
        for case, size in enumerate((150, 225, 300, 400, 500)):
            order = torch.randperm(len(y), generator=torch.Generator().manual_seed(case))
            own, more, test = order[:size], order[: 2 * size], order[2 * size :][:3000]
            runs, full = [], int(0.8 * size)
            for seed in range(3):  # as a check varies its training rows
                rows = own[torch.randperm(size, generator=torch.Generator().manual_seed(seed))]
                val = x[rows[full:]], y[rows[full:]]
                runs += [(n, seed, score(selector, x[rows[:n]], y[rows[:n]], val)) for n in (full // 4, full)]
            runs = pd.DataFrame(runs, columns=["data.train_size", "seed", f"test/{measure}"])
            best, rows = runs.iloc[1::2, 2].mean(), size * (1 - 0.8**3)
            error = (
                math.sqrt(best * (1 - best) / rows)
                if selector.classifies
                else 2 * (1 - best) * math.sqrt(max(best, 0) / rows)
            )
            said = forecast(runs, measure, size, error)
            before, after = (score(selector, x[part], y[part], (x[test], y[test])) for part in (own, more))
            held.append(said["low"] <= after - before <= said["high"])
            widths.append([said["high"] - said["low"], after - before])
    width, gain = np.median(widths, 0)
    print(
        f"\nThe interval held the real gain in {sum(held)} of {len(held)} cases. Medians: "
        f"width {width:.3f}, gain {gain:.3f}."
    )
