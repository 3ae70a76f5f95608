"""Data in memory, and sweeps from a prompt or a kernel."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from jupyter_client import KernelManager
from sklearn.datasets import load_wine

import uqhole
from tests.helpers import SMALL, scored

WINE = load_wine(as_frame=True)
CELL = """
import numpy as np, torch, uqhole
from sklearn.datasets import load_wine
SCALE = 1.0

class Net(torch.nn.Sequential):
    def __init__(self, shape, outputs: int, width: int = 4):
        super().__init__(torch.nn.Linear(shape[0], width), torch.nn.Tanh(), torch.nn.Linear(width, outputs))

    def forward(self, x):
        return SCALE * super().forward(x) if uqhole.__version__ else None  # reads a number and a module

def run():
    base = {"model.backbone": Net, "data.dataset": load_wine(as_frame=True).frame, "trainer.max_epochs": 3}
    grid = {"data.train_size": np.array([20, 80]), "model.backbone.width": [np.int64(2), np.int64(8)]}
    result = uqhole.sweep({"base": base, "grid": grid, "seeds": np.arange(1)}, out="out")
    assert set(result.results["status"]) == {"done"}, result.results["error"][0]
    return result
"""


def test_a_frame_a_pair_and_a_file_give_the_same_run_and_the_config_repeats_it():
    WINE.frame.to_csv("wine.csv", index=False)
    (odd := WINE.data[:20] * 2).to_csv("odd.csv", index=False)
    from_files = uqhole.fit(SMALL | {"data.dataset": "wine.csv", "data.ood": ["odd.csv"]})
    for data in (WINE.frame, (WINE.data, WINE.target), WINE.frame.to_dict("records")):
        run = uqhole.fit(SMALL, {"data": {"dataset": data, "ood": {"odd": odd}}})
        assert scored(run.metrics) == pytest.approx(scored(from_files.metrics), nan_ok=True)
    assert scored(uqhole.fit(run.folder / "config.yaml").metrics) == pytest.approx(
        scored(run.metrics), nan_ok=True
    )
    assert len(uqhole.predict(run.checkpoint, odd).scores) == 20
    assert "<img" in run._repr_html_() and "test/accuracy" in repr(run)


def test_the_datamodule_takes_frames_arrays_and_tensors_and_writes_nothing():
    x, y = WINE.data.to_numpy(), WINE.target.to_numpy()
    np.savez("wine.npz", x=x, y=y)
    expected = uqhole.DataModule("wine.npz").train_dataloader().inputs
    for data in ((x, y), (torch.tensor(x), torch.tensor(y)), {"x": x, "y": y}):
        module = uqhole.DataModule(data, ood=x[:5])
        assert torch.equal(module.train_dataloader().inputs, expected) and list(module.testing) == [
            "test",
            "ood",
        ]
    assert [path.name for path in Path().iterdir()] == ["wine.npz"]


def test_a_column_of_the_category_dtype_is_categories_although_it_looks_like_numbers():
    frame = WINE.frame.assign(cellar=pd.Categorical(np.arange(178) % 4))
    assert uqhole.DataModule(frame).description.shape == (13 + 4,)
    assert uqhole.load(uqhole.fit(SMALL | {"data.dataset": frame}).folder).method.description.shape == (17,)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (WINE.data.to_numpy(), "has no labels"),
        (WINE.data, "name the column to predict"),
        ((WINE.data, WINE.target[::-1]), "different orders"),
        ((WINE.data, WINE.target[:9]), "y has not as many"),
    ],
    ids=["array", "frame", "order", "length"],
)
def test_a_mistake_in_data_is_named_and_leaves_nothing_behind(data, message):
    with pytest.raises(uqhole.UserError, match=message):
        uqhole.fit(SMALL | {"data.dataset": data})
    assert not list(Path().glob("logs/*"))


def test_audit_takes_arrays():
    logits, labels = torch.randn(4, 30, 3), torch.arange(30) % 3
    np.savez("test.npz", logits=logits, labels=labels)
    np.savez("odd.npz", logits=3 * logits)
    expected = scored(uqhole.audit("test.npz", ["odd.npz"]).metrics)
    named = uqhole.audit({"logits": logits, "labels": labels}, {"odd": {"logits": 3 * logits}})
    with pytest.warns(uqhole.UserNotice, match="is read as `logits`"):
        bare = uqhole.audit((logits, labels), {"odd": 3 * logits})
    for run in (named, bare):
        assert scored(run.metrics) == pytest.approx(expected, nan_ok=True)


def test_a_sweep_runs_from_standard_input_and_again_only_when_its_class_changes():
    script = CELL + "run(); run(); SCALE = 2.0; run()"
    done = subprocess.run([sys.executable, "-"], input=script, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [line.split()[1] for line in done.stderr.splitlines() if " cells into" in line] == ["4", "0", "4"]


def test_a_sweep_runs_in_a_kernel_and_shows_its_verdict_and_figures():
    manager, shown = KernelManager(ip="127.0.0.1"), []
    manager.start_kernel()
    client = manager.blocking_client()
    try:
        client.wait_for_ready(60)
        for code in (CELL, "run()"):
            reply = client.execute_interactive(code, timeout=200, output_hook=shown.append)["content"]
            assert reply["status"] == "ok", reply["evalue"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    (result,) = (message["content"]["data"] for message in shown if message["msg_type"] == "execute_result")
    assert "Survives size" in result["text/html"] and "<img" in result["text/html"]
    assert "size " in result["text/plain"]
