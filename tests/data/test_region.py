import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from uqhole import DataModule


def related(count=500):
    random = np.random.default_rng(0)
    return random.normal(size=(count, 1)) * [1, 30, -2] + random.normal(size=(count, 3)) * [0.1, 3, 0.2]


def test_the_region_is_one_end_of_the_main_axis_and_nothing_else_reaches_it():
    x = related()
    data = DataModule((x, x[:, 0]), ood_region=0.2)
    places = PCA(1).fit_transform(scale(x))[:, 0]
    region = places[data.testing["held_out_region"].rows]
    rest = places[torch.cat([data.training.train.rows, data.training.val.rows, data.testing["test"].rows])]
    assert (
        len(region) == 80 and (region * np.sign(region[0])).min() > (rest * np.sign(region[0])).max() - 0.01
    )


def test_no_class_loses_more_than_half():
    x = related()
    data = DataModule((x, abs(x[:, 0]) // 1.5 * np.sign(x[:, 0]) // 1 % 3), ood_region=0.3, val_size=0)
    kept, held = (
        np.bincount(p.labels, minlength=3) for p in (data.training.train, data.testing["held_out_region"])
    )
    assert held.sum() and (held <= kept).all()


def test_shuffled_columns_keep_their_values_and_lose_their_relation():
    x = related()
    sets = DataModule((x, x[:, 0]), ood_shuffle=True, val_size=0.4, test_on_validation=True).testing
    real, shuffled = sets["test"].inputs, sets["shuffled_columns"].inputs
    assert torch.equal(real.sort(0).values, shuffled.sort(0).values)
    assert real.T.corrcoef()[0, 1] > 0.95 and shuffled.T.corrcoef()[0, 1].abs() < 0.25
