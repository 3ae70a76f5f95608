"""The progress bar that runs and studies share."""

import math
import sys

from rich.console import Console
from rich.progress import Progress, TextColumn


def new_progress() -> Progress:
    """Make a bar with the time left, and a task's ``note`` field beside it."""
    return Progress(
        *Progress.get_default_columns(),
        TextColumn("{task.fields[note]}", markup=False),
        console=Console(file=sys.stderr, markup=False, highlight=False, emoji=False),
        refresh_per_second=4,
        speed_estimate_period=math.inf,  # a study's jobs may end minutes apart
        redirect_stdout=False,
    )
