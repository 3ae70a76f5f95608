"""Colours that the colour-blind can tell apart, and the settings that all figures share."""

from contextlib import AbstractContextManager

import matplotlib
from cycler import cycler

# Okabe and Ito's palette.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442"]


def house_style() -> AbstractContextManager[None]:
    return matplotlib.rc_context(
        {
            "text.parse_math": False,  # a user's name may hold dollar signs
            "axes.prop_cycle": cycler(color=COLOURS),
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.titlesize": 10,
            "figure.constrained_layout.use": True,
            "font.size": 9,
            "legend.frameon": False,
        }
    )
