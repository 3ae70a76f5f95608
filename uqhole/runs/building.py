"""Building a method for our DataModule, the same way in a run and in memory."""

from uqhole.data.module import DataModule
from uqhole.errors import require
from uqhole.methods.base.predictor import Predictor

NO_VALIDATION = "With no validation data, the noise level comes from the training rows, and may be too low."


def build_for(method: Predictor, data: DataModule, seed: int, trains: bool = True) -> None:
    data.keep_trend(method.keeps_trend)
    scaling = data.scaling
    are_dates = scaling.cycles and len(scaling.cycles) == scaling.raw_shape[0]
    require(
        not are_dates or data.targets.scale or any(own["names"] for own in scaling.cycles.values()),
        "The only inputs are dates, in which no hour, weekday or season recurs, so there is nothing to "
        "tell classes by. Add a column of numbers, such as the days since the start.",
    )
    method.build(description := data.description, seed)
    method.check_backbone(trains)
    if method.takes_ids:
        data.keep_ids()
        if data.description != description:  # raw ids have no stand-ins, and so fewer inputs
            method.build(data.description, seed)
