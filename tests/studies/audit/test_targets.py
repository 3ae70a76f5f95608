import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import bernoulli, norm

import uqhole

RANDOM = np.random.default_rng(0)
UNITS = np.array([1, 1000])
TRUTH = RANDOM.normal(size=(300, 2)) * UNITS
MEANS = TRUTH + RANDOM.normal(size=(6, 300, 2)) * 0.3 * UNITS


@pytest.mark.parametrize("count", [1, 2])
def test_quantities_get_the_variance_of_their_means_and_an_interval(count):
    means, noise = MEANS[..., :count], 0.2 * UNITS[:count]
    np.savez("own.npz", means=means, labels=TRUTH[:, :count], noise_std=noise)
    moved = {"means": means + 3 * UNITS[:count]}
    run = uqhole.audit("own.npz", {"odd": {"means": 5 * means}}, later=moved, out="audited")
    test, last = run.scores.query("set == 'test'"), "" if count == 1 else "_1"
    assert test[f"epistemic{last}"].tolist() == pytest.approx(means[..., -1].var(0), rel=1e-5)
    upper = means[..., -1].mean(0) + norm.ppf(0.975) * np.sqrt(means[..., -1].var(0) + noise[-1] ** 2)
    assert test[f"upper{last}"].tolist() == pytest.approx(upper, abs=1e-4 * UNITS[count - 1])
    assert run.metrics["ood/odd/auroc"] > 0.95 and run.metrics["test/overconfidence"] > 50
    assert (run.folder / "report.html").is_file()


def test_several_labels_get_the_mutual_information_of_coins():
    logits = MEANS / UNITS
    run = uqhole.audit({"label_logits": logits, "labels": TRUTH > 0}, out="audited")
    chances = expit(logits)
    information = bernoulli(chances.mean(0)).entropy() - bernoulli(chances).entropy().mean(0)
    assert run.scores["epistemic"].tolist() == pytest.approx(information.mean(1) / np.log(2), abs=1e-6)
    assert run.metrics["test/accuracy"] == pytest.approx(((chances.mean(0) > 0.5) == (TRUTH > 0)).mean())


def test_mistakes_are_named():
    whole = {"means": MEANS, "labels": TRUTH, "noise_std": UNITS}
    for message, (source, ood) in {
        "needs `noise_std`": ({"means": MEANS, "labels": TRUTH}, ()),
        "needs `labels`": ({"means": MEANS}, ()),
        "two samples": (whole | {"means": MEANS[:1]}, ()),
        "of shape .300, 2.": (whole | {"labels": TRUTH[:5]}, ()),
        "0 or 1": ({"label_logits": MEANS, "labels": TRUTH}, ()),
        "NaN": (whole | {"means": MEANS * np.nan}, ()),
        "same kind": (whole, {"logits": MEANS}),
    }.items():
        with pytest.raises(uqhole.UserError, match=message):
            uqhole.audit(source, ood, out="audited")
