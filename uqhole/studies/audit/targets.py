"""Scores another tool's predictions of quantities, or of several labels, by those tasks' likelihoods."""

from typing import Any

import numpy as np
import torch

from uqhole.core.description import DataDescription
from uqhole.errors import require
from uqhole.likelihoods import LIKELIHOODS
from uqhole.metrics.scoreboard import Scoreboard
from uqhole.metrics.uncertainty import Scores
from uqhole.studies.audit.predictions import Predictions, chunks


class TargetScorer:
    """Scores any set by the likelihood that the test set implies. A quantity's unit is its labels' spread."""

    def __init__(self, test: Predictions) -> None:
        labels, noise, count = test.labels, test.noise, test.values.shape[2]
        require(labels is not None, f"{test.path} needs `labels`, of shape {list(test.values.shape[1:])}.")
        assert labels is not None
        names = [str(index) for index in range(count)]
        if test.kind == "label_logits":
            require(np.isin(labels, (0, 1)).all(), f"{test.path}: `labels` must each be 0 or 1.")
            about, labels = DataDescription((), count, 0, targets=names), labels.astype(int)
        else:
            scale = labels.mean(0).tolist(), [std or 1.0 for std in labels.std(0).tolist()]
            about = DataDescription((), count, 0, scale, targets=names)
            if count == 1:
                about, labels = about.of_target(0), labels[:, 0]
        self.description, self.labels = about, labels
        self.likelihood: Any = LIKELIHOODS[about.kind].of(about, 1, "constant")
        self.likelihood.requires_grad_(False)
        if test.kind == "means":
            noise = np.ravel([] if noise is None else noise)
            require(
                noise.dtype.kind in "fiu"
                and len(noise) in (1, count)
                and ((noise > 0) & np.isfinite(noise)).all(),
                f"{test.path} needs `noise_std`: for each quantity, the standard deviation of the noise that "
                "your model assumes. It must be above 0.",
            )
            self.likelihood.set_noise(torch.tensor(noise / about.target_scale[1]).expand(count))

    def __call__(self, predictions: Predictions, labels: np.ndarray | None = None) -> tuple[Scores, Scores]:
        """Return every example's scores, and a panel of some examples' samples."""
        mean, std = map(np.asarray, self.description.target_scale or (0, 1))
        board, rows = Scoreboard(), torch.arange(predictions.values.shape[1])
        for part, chunk in chunks(predictions.values):
            outputs = torch.from_numpy((chunk.astype(float) - mean) / std)
            targets = None if labels is None else torch.from_numpy((labels[part] - mean) / std)
            scores = self.likelihood.scores(outputs, targets)
            board.add("audited", scores, rows[part], len(rows[part]), self.likelihood.export(outputs))
        return board.gathered()["audited"], board.panels["audited"]
