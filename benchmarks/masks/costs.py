"""The time of ``predict`` beside a forward pass, and the peak memory for few images and for many."""

import statistics
import subprocess
import sys
import time

import torch
from torch.utils.data import DataLoader, Dataset

import uqhole
from benchmarks.measure import peak_megabytes

SIDE, REPEATS, FEW = 512, 7, 60


class Blobs(Dataset):
    """Makes each image when it is wanted, so that the data itself takes no memory."""

    def __init__(self, count, side, first=0):
        self.count, self.side, self.first = count, side, first

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        coarse = torch.randn(1, 3, 8, 8, generator=torch.Generator().manual_seed(self.first + index))
        image = torch.nn.functional.interpolate(coarse, self.side, mode="bilinear")[0]
        return image, image.argmax(0)


@torch.no_grad()
def times():
    """Time each by turns, on one image. The weights are random, which changes no time."""
    from torchvision.models.segmentation import deeplabv3_resnet50

    networks = {
        "UNet": uqhole.UNet(shape=(3, SIDE, SIDE), outputs=3),
        "DeepLabV3": deeplabv3_resnet50(weights_backbone=None, num_classes=21),
    }
    found, image = {}, Blobs(1, SIDE)[0][0][None]
    for name, network in networks.items():
        model = uqhole.mend(network.eval(), Blobs(16, 64))
        seconds = {"forward": [], "predict": []}
        for _ in range(REPEATS):
            for kind, call in (("forward", network), ("predict", model.predict)):
                started = time.perf_counter()
                call(image)
                seconds[kind].append(time.perf_counter() - started)
        forward, predict = map(statistics.median, seconds.values())
        found |= {f"{name} forward, ms": 1000 * forward, f"{name} predict over forward": predict / forward}
    return found


def memory():
    """Mend, calibrate, limit the misses and evaluate in a fresh process, on 256 × 256 images."""
    command = [sys.executable, "-m", "benchmarks.masks.costs"]
    few, many = (float(subprocess.check_output([*command, str(count)])) for count in (FEW, 10 * FEW))
    return {f"peak MB for {FEW} images a set": few, "with ten times as many, over that": many / few}


if __name__ == "__main__":
    train, val, test = (DataLoader(Blobs(int(sys.argv[1]), 256, 10_000 * k), 4) for k in range(3))
    mended = uqhole.mend(uqhole.UNet(shape=(3, 256, 256), outputs=3, width=4), train, val=val)
    mended.limit_misses(0.1, val, of=1)
    mended.evaluate(test)
    print(peak_megabytes())
