"""Write CIFAR-10 and SVHN test images with their contrasts exchanged, as OOD sets for a sweep.

    python examples/contrast.py SVHN

SVHN is `svhn`, or the path of a file. Each image keeps its mean, and takes the pixel standard deviation that
the image of the same rank has in the other set. Clipping to 0–255 makes that approximate.
"""

import sys

import numpy as np

import uqhole


def with_contrast_of(images, others):
    means, spreads = (moment(images, axis=(1, 2, 3), keepdims=True) for moment in (np.mean, np.std))
    ranks = (spreads.ravel().argsort().argsort() + 0.5) / len(images)
    wanted = np.quantile(others.std(axis=(1, 2, 3)), ranks).reshape(spreads.shape)
    return (means + (images - means) * wanted / spreads).round().clip(0, 255).astype(np.uint8)


if __name__ == "__main__":
    sets = uqhole.DataModule("cifar10", ood=[sys.argv[1]], test_size=3000, ood_size=3000).test_dataloader()
    cifar, svhn = (batches.examples.inputs.numpy() for batches in sets)
    for name, images, others in [("faint_cifar10", cifar, svhn), ("vivid_svhn", svhn, cifar)]:
        changed = with_contrast_of(images, others)
        np.savez(name, x=changed)
        before, after = (np.median(each.std(axis=(1, 2, 3))) for each in (images, changed))
        print(f"{name}.npz: the median standard deviation goes from {before:.1f} to {after:.1f}")
