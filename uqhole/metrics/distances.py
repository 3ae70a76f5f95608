"""Three scores of how far a network's features lie from its training set's. They need no uncertainty."""

import torch
from torch import Tensor, nn

from uqhole.metrics.uncertainty import Scores

RIDGE = 1e-6  # of the mean variance, so that a feature which never varied has a finite distance


class FeatureDistances:
    """Fits to training features f [rows, width], and for classes to their ``logits`` and ``labels``.

    With z = f / ‖f‖, or f itself for a quantity:

    - ``knn`` is the distance to the nearest training z (Sun et al., 2022).
    - ``mahalanobis`` is the least over the classes of (z − μ_c)ᵀ Σ⁻¹ (z − μ_c), with Σ pooled within them.
      That is Mahalanobis++ (Müller and Hein, 2025).
    - ``vim`` is α·r − logsumexp(logits) (Wang et al., 2022). For the last layer's W and b, r is the length of
      f + W⁺b outside the leading half of the principal directions, and α is the mean top logit over the mean
      r.
    """

    def __init__(self, features: Tensor, logits: Tensor | None, labels: Tensor | None) -> None:
        self.has_classes, features = labels is not None, features.double()
        self.rows = z = self._shaped(features)
        groups = (
            torch.zeros(len(z), dtype=torch.long) if labels is None else labels.unique(return_inverse=True)[1]
        )
        means = (
            z.new_zeros(int(groups.max()) + 1, z.shape[1]).index_add_(0, groups, z)
            / groups.bincount()[:, None]
        )
        variances, axes = torch.linalg.eigh((z - means[groups]).T @ (z - means[groups]) / len(z))
        self.whitening = axes / (variances.clamp(min=0) + RIDGE * variances.mean() + 1e-30).sqrt()
        self.means = means @ self.whitening
        self.vim = None if logits is None or features.shape[1] < 2 else _fit_vim(features, logits.double())

    def _shaped(self, features: Tensor) -> Tensor:
        return nn.functional.normalize(features, dim=1) if self.has_classes else features

    def scores(self, features: Tensor, logits: Tensor | None) -> Scores:
        z = self._shaped(features := features.double())
        found = {
            "knn": torch.cdist(z, self.rows).amin(1),
            "mahalanobis": torch.cdist(z @ self.whitening, self.means).amin(1).square(),
        }
        if self.vim and logits is not None:
            origin, outside = self.vim
            found["vim"] = ((features - origin) @ outside).norm(dim=1) - logits.double().logsumexp(1)
        return found


def _fit_vim(features: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return the origin −W⁺b, and the minor directions times α. Least squares finds W and b for any head."""
    centre, mean = features.mean(0), logits.mean(0)
    weights = torch.linalg.pinv(features - centre, rtol=1e-6) @ (logits - mean)
    origin = (centre @ weights - mean) @ torch.linalg.pinv(weights, rtol=1e-6)
    outside = torch.linalg.eigh((features - origin).T @ (features - origin))[1][:, : features.shape[1] // 2]
    lengths = ((features - origin) @ outside).norm(dim=1)
    return origin, outside * logits.amax(1).mean().abs() / lengths.mean().clamp(min=1e-30)
