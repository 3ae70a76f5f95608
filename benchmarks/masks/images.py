"""One mended U-Net, against what that network says by itself and against an ensemble of five."""

from itertools import combinations

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

import uqhole
from benchmarks.masks.sets import trained

DRAWS = 50


def dice(first, second, classes):
    """Compute each image's Dice score over the classes that either mask has, or the second of two."""
    known = second >= 0
    each = []
    for index in range(classes) if classes > 2 else [1]:
        ours, theirs = (first == index) & known, second == index
        each.append(2 * (ours & theirs).sum((1, 2)) / (ours.sum((1, 2)) + theirs.sum((1, 2))))
    return torch.stack(each).nanmean(0).numpy()


def soft_dice(p):
    mask = torch.nn.functional.one_hot(p.argmax(1), p.shape[1]).movedim(-1, 1)
    each = 2 * (p * mask).sum((2, 3)) / (p + mask).sum((2, 3))
    return each.where(mask.sum((2, 3)) > 0, torch.nan)[:, int(p.shape[1] == 2) :].nanmean(1).numpy()


def aurc(doubt, errors):
    """Average the mean error of the surest k images over k, times 100."""
    ordered = errors[np.argsort(doubt, kind="stable")]
    return 100 * float((ordered.cumsum() / np.arange(1, len(ordered) + 1)).mean())


def _order(count, group, random):
    """Shuffle images in groups of consecutive ones, such as a child's two eyes."""
    return torch.from_numpy((group * random.permutation(count // group)[:, None] + np.arange(group)).ravel())


@torch.no_grad()
def measure(images, seed, folder):
    with torch.enable_grad():
        networks, sets = trained(images, seed, folder)
    random, group = np.random.default_rng(seed), 2 if images.members == 1 else 1
    x, y = sets["test"]
    val, test = _order(len(x), group, random).tensor_split([images.held_out])
    model = uqhole.mend(networks[0], *sets["train"], val=(x[val], y[val]), seed=seed)
    found = {"quality": model.predict(x[test])["quality"].mean()}
    both = [
        torch.cat([own[test], *sets.get("shifted", [own[:0]] * 2)[k : k + 1]]) for k, own in enumerate((x, y))
    ]
    each = torch.stack(
        [torch.cat([network(part) for part in both[0].split(16)]).softmax(1) for network in networks]
    )
    classes, is_shifted = each.shape[2], np.arange(len(both[0])) >= len(test)
    errors = 1 - dice(each[0].argmax(1), both[1], classes)
    found["dice"] = 1 - errors[~is_shifted].mean()
    if is_shifted.any():
        rows, masks = model.predict(both[0]), each.argmax(2)
        doubts = {
            "mend": -rows["quality"].to_numpy(),
            "entropy": torch.special.entr(each[0]).sum(1).mean((1, 2)).numpy(),
            "soft Dice": -soft_dice(each[0]),
            "ensemble": -np.mean([dice(*pair, classes) for pair in combinations(masks, 2)], 0),
        }
        found |= {f"aurc {name}": aurc(doubt, errors) for name, doubt in doubts.items()}
        found["aurc ensemble, of its own masks"] = aurc(
            doubts["ensemble"], 1 - dice(each.mean(0).argmax(1), both[1], classes)
        )
        doubts |= {"mend": rows["novelty"], "mend's epistemic": rows["epistemic"]}
        found |= {f"auroc {name}": roc_auc_score(is_shifted, doubt) for name, doubt in doubts.items()}
        found["shifted quality"] = rows["quality"][is_shifted].mean()
        found["shifted dice"] = 1 - errors[is_shifted].mean()
        found["flagged"], found["shifted flagged"] = (
            rows["flagged"][m].mean() for m in (~is_shifted, is_shifted)
        )
    if images.of:
        found |= _misses(model, x, y, images, group, random)
    return {name: float(value) for name, value in found.items()}


def _misses(model, x, y, images, group, random):
    """Calibrate on a random part of the held-out images, and measure the misses on the rest."""
    maps, true, missed, sizes = model.maps(x), y == images.of, [], []
    chances = maps["probabilities"][:, images.of]
    for _ in range(DRAWS):
        val, test = _order(len(x), group, random).tensor_split([images.held_out])
        covering = chances[test] >= model.limit_misses(0.1, x[val], y[val], of=images.of).threshold
        missed.append(((true[test] & ~covering).sum((1, 2)) / true[test].sum((1, 2))).mean())
        sizes.append(covering.sum() / true[test].sum())
    plain = ((true & (maps["prediction"] != images.of)).sum((1, 2)) / true.sum((1, 2))).mean()
    return {"missed": np.mean(missed), "missed by the mask": plain, "covering over true size": np.mean(sizes)}
