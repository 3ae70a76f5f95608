"""Names and formats the measures that a check scores predictions by."""

MEASURES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "r2": "R²",
    "dice": "Dice score",
}


def spelt_score(value: float, measure: str) -> str:
    return f"{value:.2f}" if measure in ("r2", "dice") else f"{value:.1%}"
