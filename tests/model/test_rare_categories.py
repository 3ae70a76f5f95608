import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import uqhole


def as_codes(frame):
    return frame.assign(grade=frame["grade"].cat.codes)


def by_code():
    return make_pipeline(FunctionTransformer(as_codes), Ridge())


def by_name():
    return pytest.importorskip("xgboost").XGBRegressor(n_estimators=10, enable_categorical=True, n_jobs=1)


@pytest.mark.parametrize("make", [by_code, by_name])
@pytest.mark.parametrize("grades", [["low", "seldom seen", "mid", "high"], [10, 5, 30, 20]])
def test_a_rare_category_moves_no_other_whatever_form_the_rows_come_in(make, grades):
    random = np.random.default_rng(0)
    codes = np.r_[random.choice([0, 2, 3], 148), 1, 1]
    x = pd.DataFrame({"size": random.normal(size=150), "grade": pd.Categorical.from_codes(codes, grades)})
    y = 3.0 * codes + x["size"]
    trained = make().fit(x, y)
    own, mended = trained.predict(x), uqhole.mend(trained, x, y)
    loaded = uqhole.load(mended.save("model"), trained=trained)
    assert "seldom seen" not in loaded.save("again").joinpath("checkpoints/last.ckpt").read_text("latin-1")
    x.to_csv("rows.csv", index=False)
    # Once it is saved, only the caller's own type can tell a rare category's code.
    for model, count in ((mended, 150), (loaded, 148 if make is by_code else 150)):
        assert model.predict(x)["prediction"].to_numpy() == pytest.approx(own, abs=1e-4)
        rows = model.predict("rows.csv")
        assert rows["prediction"][:count].to_numpy() == pytest.approx(own[:count], abs=1e-4)
        assert rows["flagged"][148:].all()
        for place in (0, 1, 2, count - 1):
            alone = model.predict(x[place : place + 1].to_dict("records"))
            assert alone["prediction"].item() == pytest.approx(own[place], abs=1e-4)
