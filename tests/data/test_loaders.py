import pytest
import torch
from torchvision.transforms import functional

from uqhole.core.batch import BatchPlan
from uqhole.core.description import DataDescription
from uqhole.data.augmentation import Augmentation
from uqhole.data.loaders import Shard, TrainingBatches

IMAGES = torch.randn(21, 2, 8, 8, generator=torch.Generator().manual_seed(0))


def epoch(number=0, shard=None, augmentation=None, **plan):
    batches = TrainingBatches(
        DataDescription((1, 8, 8), 21, 21, None),
        IMAGES,
        torch.arange(21),
        10,
        BatchPlan(**plan),
        shard or Shard(),
        augmentation,
    )
    batches.sampler.set_epoch(number)
    return list(batches)


def rows(batches):
    return torch.cat([batch.rows for batch in batches], dim=-1)


def test_an_epoch_is_a_shuffle_decided_by_seed_and_number():
    assert sorted(rows(epoch()).tolist()) == list(range(21))
    assert all(torch.equal(batch.x, IMAGES[batch.y]) for batch in epoch())
    assert torch.equal(rows(epoch(3)), rows(epoch(3)))
    assert not torch.equal(rows(epoch(3)), rows(epoch(4)))
    assert not torch.equal(rows(epoch(seed=1)), rows(epoch(seed=0)))


@pytest.mark.parametrize("processes", [2, 3, 16])
def test_processes_share_each_batch_without_duplicates(processes):
    augmentation = Augmentation(["crop", "flip"], 8)
    shards = [epoch(0, Shard(rank, processes), augmentation) for rank in range(processes)]
    for whole, *parts in zip(epoch(augmentation=augmentation), *shards, strict=True):
        assert all(len(part.x) for part in parts)
        assert torch.equal(torch.cat([part.x[: part.count] for part in parts]), whole.x)
        averaged = sum(part.weight * part.x.mean() for part in parts) / processes
        torch.testing.assert_close(averaged, whole.x.mean())


def test_members_own_orders_and_resamples():
    orders = rows(epoch(members=3))
    assert (orders.sort().values == torch.arange(21)).all()
    assert len(orders.unique(dim=0)) == 3
    first, later = (rows(epoch(number, members=3, bootstrap=True)).sort().values for number in (0, 1))
    assert torch.equal(first, later)
    assert len(first.unique(dim=0)) == 3
    assert all(len(member.unique()) < 19 for member in first)


def test_augmentation_equals_torchvisions_pad_crop_and_flip():
    augmentation = Augmentation(["crop", "flip"], 8)
    draws = augmentation.draw(21, torch.Generator().manual_seed(0))
    assert [column.unique().tolist() for column in draws.T] == [[0, 1, 2], [0, 1, 2], [0, 1]]
    for image, changed, (top, left, flip) in zip(
        IMAGES, augmentation(IMAGES, draws), draws.tolist(), strict=True
    ):
        cropped = functional.crop(functional.pad(image, 1), top, left, 8, 8)
        assert torch.equal(changed, functional.hflip(cropped) if flip else cropped)
