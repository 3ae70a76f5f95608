import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import uqhole
from tests.helpers import REPOSITORY, SMALL, flags, stored_metrics
from tests.plugins import NoisyInputs

counter = itertools.count(1)


class BatchFirst(NoisyInputs):
    def sample(self, x):
        return super().sample(x).transpose(0, 1)


class Identical(NoisyInputs):
    def sample(self, x):
        return self.network(x).expand(5, -1, -1)


class Unlearning(NoisyInputs):
    def loss(self, x, y):
        return -super().loss(x, y)


class Unseeded(NoisyInputs):
    def loss(self, x, y):
        return super().loss(x + 1 / next(counter), y)


class Forgetful(NoisyInputs):
    def on_train_end(self):
        self.noise = 0.1


class Drifting(NoisyInputs):
    def sample(self, x):
        torch.nn.init.normal_(next(self.parameters())[0])
        return super().sample(x)


class Mute(NoisyInputs):
    def on_train_batch_end(self, *_):
        self._tally.examples = 0


class Hasty(NoisyInputs):
    def on_train_batch_end(self, *_):
        self.optimizers().step()


class Counting(NoisyInputs):
    steps = 0

    def loss(self, x, y):
        self.steps += 1
        return super().loss(x + 1 / self.steps, y)


class Divided(NoisyInputs):
    def on_train_end(self):
        next(self.parameters()).data += self.global_rank


def test_members_with_their_own_batches_and_a_lambda_conform():
    backbone = lambda shape, outputs: uqhole.MLP(shape=shape, outputs=outputs)  # noqa: E731
    options = {"members": 2, "bootstrap": True, "backbone": backbone}
    assert uqhole.check_method(uqhole.DeepEnsemble, **options) is None


@pytest.mark.parametrize(
    ("broken", "rule"),
    [
        (BatchFirst, r"returns a tensor .* should end in \[\d+, 8\]"),
        (Identical, "samples differ"),
        (Unlearning, "lowers the test NLL.* went from"),
        (Unseeded, "same seed"),
        (Forgetful, "state_dict holds all .* the samples by up to"),
        (Drifting, "sampling changes no weight .* network.layers.0.weight by up to"),
        (Mute, "logs train/loss"),
        (Hasty, "accumulated batches"),
        (Counting, "resumed run"),
        (Divided, "same model"),
    ],
)
def test_each_kind_of_fault_is_caught(broken, rule):
    with pytest.raises(AssertionError, match=f"{broken.__name__} breaks a rule: .*{rule}"):
        uqhole.check_method(broken)


def test_the_example_plugin_installs_conforms_and_answers_to_its_short_names():
    offline = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", "site"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, REPOSITORY / "examples/plugin"], check=True
    )
    options = flags(
        SMALL, {"model": "SharedTrunk", "model.heads": 3, "model.backbone": "TanhNet", "out": "run"}
    )
    script = (
        "import uqhole, uqhole.cli, uqhole_example; uqhole.check_method(uqhole_example.SharedTrunk, heads=3);"
        f"raise SystemExit(uqhole.cli.main({['fit', *options]}))"
    )
    path = os.pathsep.join([str(Path("site").absolute()), str(REPOSITORY)])
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": path}, check=True)
    metrics = stored_metrics("run")
    assert (metrics["method"], metrics["samples"], metrics["parameters"]) == (
        "SharedTrunk",
        3,
        65 * 64 + 65 * 32,
    )
