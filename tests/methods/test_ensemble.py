import pytest
import torch
from torch import nn

from tests.helpers import SGD, built, prepare, train
from uqhole import DeepEnsemble, UserError
from uqhole.backbones.members import Members, StackedMLP

EXACT = {"trainer.precision": "64-true", "model.members": 3, "model.backbone.hidden": [8, 6]}
GENERAL = {"model.backbone": "tests.plugins.PlainMLP"}
STEP_DECAY = {"model.scheduler": "StepLR", "model.scheduler.step_size": 1, "model.scheduler.gamma": 0.5}


def trained_alone(settings, member):
    """One member, by a plain PyTorch loop over the batches that the ensemble sees."""
    run = prepare(settings)
    method = run.method
    network = method.new_network(member).double()
    optimiser = method.optimizer(network.parameters())
    scheduler = method.scheduler and method.scheduler(optimiser)
    batches = run.data.train_dataloader()
    batches.plan = method.batch_plan()
    for epoch in range(3):
        batches.set_epoch(epoch)
        for x, y, *_ in batches:
            x, y = (x, y) if y.dim() == 1 else (x[member], y[member])
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(x.double()), y).backward()
            if limit := settings.get("trainer.gradient_clip_val"):
                by_value = "trainer.gradient_clip_algorithm" in settings
                (nn.utils.clip_grad_value_ if by_value else nn.utils.clip_grad_norm_)(
                    network.parameters(), limit
                )
            optimiser.step()
            if scheduler and method.scheduler_interval == "step":
                scheduler.step()
        if scheduler and method.scheduler_interval == "epoch":
            scheduler.step()
    return network.state_dict()


@pytest.mark.parametrize("path", [{}, GENERAL], ids=["stacked", "general"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        SGD | {"model.optimizer.weight_decay": 0.01} | STEP_DECAY,
        SGD | STEP_DECAY | {"model.scheduler_interval": "step"},
        SGD | {"trainer.gradient_clip_val": 0.3},
        SGD | {"trainer.gradient_clip_val": 0.01, "trainer.gradient_clip_algorithm": "value"},
        SGD | {"model.own_order": True},
        SGD | {"model.bootstrap": True, "data.augment": ["crop", "flip"]},
        {"model.optimizer": "Adafactor"},
    ],
    ids=["adam", "schedule", "step-schedule", "clip", "clip-value", "own-order", "bootstrap", "adafactor"],
)
def test_each_member_ends_where_it_would_have_ended_alone(path, options):
    settings = EXACT | path | options
    state = train(settings).method.state_dict()
    for member in (0, 2):
        for name, expected in trained_alone(settings, member).items():
            torch.testing.assert_close(state[f"networks.{member}.{name}"], expected, atol=1e-9, rtol=0)


def test_only_plain_mlps_under_elementwise_optimisers_are_stacked():
    assert isinstance(prepare().method.networks, StackedMLP)
    assert isinstance(prepare(GENERAL).method.networks, Members)
    assert isinstance(prepare({"model.optimizer": "Adafactor"}).method.networks, Members)


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="this PyTorch has no Muon")
def test_muon_gets_matrices_not_stacks():
    settings = {"model.optimizer": "Muon", "model.backbone": "tests.plugins.Affine", "model.members": 2}
    assert train(settings, {"model.backbone.bias": False}).method.train_loss < 2.5
    with pytest.raises(UserError, match=r"model\.optimizer cannot be built"):
        train(settings)


def test_stacked_and_general_paths_share_their_weights_and_outputs():
    stacked, general = prepare({"seed_everything": 1}).method, prepare(GENERAL).method
    x = torch.randn(5, 1, 8, 8)
    general.load_state_dict(stacked.state_dict())
    torch.testing.assert_close(stacked.sample(x), general.sample(x))
    other = prepare().method
    other.load_state_dict(general.state_dict())
    torch.testing.assert_close(other.sample(x), stacked.sample(x))


def test_members_start_apart_whatever_their_number_and_seed():
    def first_weights(members, seed):
        state = built(DeepEnsemble(members), seed=seed).state_dict()
        return [state[f"networks.{k}.layers.0.weight"][0, 0].item() for k in range(members)]

    assert len({*first_weights(5, seed=0), *first_weights(5, seed=1)}) == 10
    assert first_weights(2, seed=0) == first_weights(5, seed=0)[:2]


def test_clipping_comes_after_fp16_gradients_are_unscaled():
    scaled = {
        "class_path": "lightning.pytorch.plugins.MixedPrecision",
        "init_args": {
            "precision": "16-mixed",
            "device": "cpu",
            "scaler": {
                "class_path": "torch.amp.GradScaler",
                "init_args": {"device": "cpu", "init_scale": 256},
            },
        },
    }
    one_step = SGD | {"trainer.max_steps": 1, "trainer.gradient_clip_val": 0.1, "model.members": 2}
    before = prepare(one_step).method.state_dict()
    for fused in (True, False):
        after = train(
            one_step, {"trainer.plugins": [scaled], "model.optimizer.fused": fused}
        ).method.state_dict()
        for member in ("networks.0", "networks.1"):
            move = torch.cat([(after[k] - before[k]).flatten() for k in before if k.startswith(member)])
            assert move.norm().item() == pytest.approx(0.05 * 0.1, rel=1e-3)
