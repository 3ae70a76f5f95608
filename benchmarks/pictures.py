"""Draws the manual's explanatory pictures into docs/pictures."""

from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression

import uqhole
from uqhole.plots.style import house_style

FOLDER = Path(__file__).parents[1] / "docs/pictures"


def gap() -> Figure:
    """A sine wave, of which the training rows leave a part out."""
    random = np.random.default_rng(0)
    x = random.uniform(1.5, 4, (300, 1)) * random.choice([-1, 1], (300, 1))
    y = np.sin(2 * x[:, 0]) + 0.1 * random.normal(size=len(x))
    wide = uqhole.DeepEnsemble(backbone=partial(uqhole.MLP, hidden=[512, 512]))
    boosting = HistGradientBoostingRegressor().fit(x[:240], y[:240])
    models = {
        "An ensemble of wide networks": uqhole.Regressor(wide).fit(x, y).model_,
        "Gradient boosting, mended": uqhole.mend(boosting, x[:240], y[:240], val=(x[240:], y[240:])),
    }
    line, figure = np.linspace(-4.5, 4.5, 400), Figure(figsize=(7.5, 2.9))
    for axes, (title, model) in zip(figure.subplots(1, 2, sharey=True), models.items(), strict=True):
        found = model.predict(line[:, None])
        mean, spread = found["prediction"], 2 * np.sqrt(found["epistemic"])
        axes.fill_between(line, mean - spread, mean + spread, alpha=0.3, label="epistemic uncertainty")
        axes.plot(line, mean, label="prediction")
        axes.plot(line, np.sin(2 * line), "--", color="C1", label="truth")
        axes.plot(x, y, ".", color="black", markersize=1.5, label="data")
        axes.set(title=title, xlabel="input")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def trade_off() -> Figure:
    """That of the example in docs/defer.md."""
    x, y = load_digits(return_X_y=True)
    trained = LogisticRegression(max_iter=1000).fit(x[::4], y[::4])
    model = uqhole.mend(trained, x[::4], y[::4], val=(x[2::8], y[2::8]))
    return model.limit_error(0.02, x[1::2], y[1::2]).figure()


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    with house_style():
        for draw in (gap, trade_off):
            draw().savefig(FOLDER / f"{draw.__name__}.png", dpi=130)
