import pickle
from pathlib import Path

import pandas as pd
import pytest
import torch

import uqhole
from tests.helpers import BRISK, plane
from tests.methods.built_in import QUICK, can, quick
from uqhole.model.plan import PostHocPlan
from uqhole.runs.fitting import fit_model

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")


def table(classifies):
    frame = plane(150).assign(colour=["red", "Green", "blue"] * 50)
    frame.loc[::9, "c"] = None
    return (
        frame.assign(target=frame["target"].gt(0).map({True: "up", False: "down"})) if classifies else frame
    )


@pytest.mark.parametrize(
    ("name", "classifies"), [(n, c) for n in QUICK for c in (True, False) if c or can(n).regresses]
)
def test_it_gives_what_a_run_gives_in_silence_and_is_saved_and_pickled(name, classifies, capfd):
    frame, short = table(classifies), {"length": 0.02} if name == "LangevinEnsemble" else {}
    method, before = getattr(uqhole, name)(**QUICK[name] | short), torch.get_rng_state()
    model = fit_model(method, uqhole.DataModule(frame), 3, max_epochs=4, posthoc=PostHocPlan(True, 0.8))
    assert not list(Path().iterdir()) and capfd.readouterr() == ("", "")
    assert torch.equal(before, torch.get_rng_state())

    options = {
        "seed_everything": 3,
        "temperature_scaling": True,
        "conformal_coverage": 0.8,
        "data.dataset": frame,
    }
    options |= {f"model.{key}": value for key, value in short.items()}
    run = uqhole.fit(BRISK | quick(name), options | {"trainer.max_epochs": 4})
    new = frame.assign(a=3 * frame["a"])
    expected = uqhole.load(run.folder).predict(new)
    for same in (model, uqhole.load(model.save("saved")), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(same.predict(new), expected, atol=1e-4, rtol=1e-4)
    pd.testing.assert_frame_equal(uqhole.load(uqhole.load(run.folder).save("again")).predict(new), expected)


def test_saving_replaces_nothing_unasked():
    model = uqhole.Regressor("InfiniteNetwork").fit(plane(60)[["a", "b"]], plane(60)["target"]).model_
    model.save("model")
    with pytest.raises(uqhole.UserError, match="already holds a model"):
        model.save("model")
    assert model.save("model", overwrite=True) == Path("model")
    run = uqhole.fit(BRISK | {"trainer.max_epochs": 1})
    with pytest.raises(uqhole.UserError, match="holds a run"):
        model.save(run.folder, overwrite=True)
    assert uqhole.load(run.folder).classes
