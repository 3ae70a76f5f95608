"""Building a method for our DataModule, the same way in a run and in memory."""

from uqhole.contract.predictor import Predictor
from uqhole.data.module import DataModule

NO_VALIDATION = "With no validation data, the noise level comes from the training rows, and may be too low."


def build_for(method: Predictor, data: DataModule, seed: int, trains: bool = True) -> None:
    method.build(description := data.description, seed)
    method.check_backbone(trains)
    if method.takes_ids:
        data.keep_ids()
        if data.description != description:  # raw ids have no stand-ins, and so fewer inputs
            method.build(data.description, seed)
