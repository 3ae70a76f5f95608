import pytest
import torch

import uqhole
from tests.helpers import SGD, built, prepare, train
from uqhole.backbones.members import StackedMLP


def test_each_member_settles_on_the_closed_form_for_its_own_class():
    """With constant inputs, −Σ q_c log p_c − λ log p_k is least at p = (q + λ·e_k) / (1 + λ)."""
    model = built(uqhole.ConflictualEnsemble(members=6, conflict=0.2))
    assert isinstance(model.networks, StackedMLP)
    x, y = torch.zeros(4, 1, 8, 8), torch.tensor([0, 0, 1, 2])
    optimiser = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    for _ in range(300):
        optimiser.zero_grad()
        model.loss(x, y).sum().backward()
        optimiser.step()
    expected = (torch.tensor([0.5, 0.25, 0.25]) + 0.2 * torch.eye(3).repeat(2, 1)) / 1.2
    torch.testing.assert_close(model.sample(x)[:, 0].softmax(-1), expected, atol=1e-4, rtol=0)


def test_without_conflict_it_is_the_plain_ensemble():
    shared = SGD | {"model.members": 8, "model.own_order": True}
    ours = train(shared, {"model": "ConflictualEnsemble", "model.conflict": 0})
    torch.testing.assert_close(ours.method.state_dict(), train(shared).method.state_dict())


@pytest.mark.parametrize(("members", "spare"), [(2, 2), (7, 1)])
def test_says_which_classes_uneven_members_favour(members, spare):
    with pytest.warns(uqhole.UserNotice, match=f"towards the first {spare}. .* multiple of 3"):
        built(uqhole.ConflictualEnsemble(members=members))


def test_refuses_regression():
    with pytest.raises(uqhole.UserError, match="only classifies"):
        prepare({"model": "ConflictualEnsemble", "data.task": "regression"})
