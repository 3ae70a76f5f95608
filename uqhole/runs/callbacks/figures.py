"""A run's closing entry in its logs."""

from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.loggers import TensorBoardLogger

from uqhole.config.settings import Settings
from uqhole.metrics.uncertainty import Scores

LONGEST = 1000  # characters of an option, which may hold a whole estimator


def log_results(
    trainer: Trainer,
    settings: Settings,
    metrics: dict[str, float],
    sets: dict[str, Scores],
    step: int,
    figures: bool,
    examples: Any = None,
) -> None:
    """Log the closing metrics and hyperparameters; for TensorBoard, histograms and figures too."""
    plain = {
        key: value if isinstance(value, int | float) else str(value)[:LONGEST]
        for key, value in settings.items()
    }
    for logger in trainer.loggers:
        if isinstance(logger, TensorBoardLogger):
            logger.log_hyperparams(plain, metrics, step)
            for name, scores in sets.items():
                logger.experiment.add_histogram(
                    f"epistemic/{name}", scores["epistemic"].nan_to_num(0, 0), step, "sqrt"
                )
            if figures:
                from uqhole.plots.curves import run_figures  # a sweep's workers never draw
                from uqhole.plots.style import one_font_notice

                with one_font_notice():
                    for name, figure in (
                        run_figures(sets) | ({"examples": examples} if examples else {})
                    ).items():
                        logger.experiment.add_figure(name, figure, step, close=False)
        else:
            logger.log_hyperparams(plain)
            logger.log_metrics(metrics, step)
        logger.finalize("success")
