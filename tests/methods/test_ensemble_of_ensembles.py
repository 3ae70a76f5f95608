import pytest
import torch

from tests.helpers import SGD, train


@pytest.mark.parametrize("bootstrap", [False, True])
def test_a_member_is_the_mean_prediction_of_a_larger_ensembles_group(bootstrap):
    shared = SGD | {"model.bootstrap": bootstrap}
    groups = train(shared, {"model": "EnsembleOfEnsembles", "model.members": 2, "model.group": 3}).method
    x = torch.randn(5, 1, 8, 8)
    each = train(shared, {"model.members": 6}).method.sample(x).softmax(-1)
    torch.testing.assert_close(
        groups.sample(x).softmax(-1), torch.stack([each[:3].mean(0), each[3:].mean(0)])
    )
