import json
import signal
import subprocess
from functools import partial
from pathlib import Path

import pandas as pd
import psutil
import pytest

import uqhole
from tests import plugins
from tests.helpers import SGD, UQHOLE, fit, scored, stored_metrics, wait_until
from tests.studies.sweep.sweeps import GRID, finished_cells, results, write_sweep
from uqhole.cli import main
from uqhole.config.settings import from_flags
from uqhole.runs.launch import launch
from uqhole.storage.folders import claimed

pytestmark = pytest.mark.usefixtures("no_figures")


def test_a_cell_is_a_fit_and_its_config_repeats_it(capsys):
    variants = {"ensemble": {}, "dropout": {"model": "MCDropout"}}
    assert main(write_sweep(SGD | {"trainer.max_epochs": 20}, variants=variants, seeds=[3])) == 0
    table = results()
    assert list(table.columns[:4]) == ["variant", "seed", *GRID]
    assert len(table) == 8
    for row in table.to_dict("records")[::7]:
        cell = Path("out/cells", row["cell"])
        size = {
            "data.train_size": row["data.train_size"],
            "model.backbone.hidden": row["model.backbone.hidden"],
        }
        by_hand = fit(SGD, variants[row["variant"]], size, {"trainer.max_epochs": 20, "seed_everything": 3})[
            1
        ]
        repeated = launch("fit", *from_flags(["--config", str(cell / "config.yaml")]))[1]
        own = {key: value for key, value in scored(row).items() if "overconfidence" not in key}
        assert own == scored(stored_metrics(cell)) == pytest.approx(scored(by_hand), abs=1e-4)
        assert scored(repeated) == scored(by_hand)
        assert not (cell / "checkpoints").exists()
    stored = json.loads(Path("out/diagnosis.json").read_text())
    assert uqhole.diagnose(table).items() <= stored.items() and stored["format"] == 3
    assert stored["variants"]["dropout"]["findings"]["ood"][:40] in capsys.readouterr().out

    boxes = (
        pd.read_csv("out/spread.csv")
        .query("variant == 'dropout' and train_size == 48")
        .set_index("group")["mean"]
    )
    keys = ["test/epistemic", "test/epistemic_correct", "test/epistemic_wrong", "ood/held_out/epistemic"]
    assert boxes[["ID-all", "ID-good", "ID-mis", "OOD held_out"]].tolist() == pytest.approx(
        [row[key] for key in keys]
    )


def test_a_rerun_does_only_what_is_missing():
    main(write_sweep())
    first = finished_cells()
    main(["sweep", "--config", "out/config.yaml", "--out", "out"])
    assert finished_cells() == first
    damaged = next(iter(first))
    damaged.write_text("{")
    del first[damaged]
    main(write_sweep(grid=GRID | {"data.train_size": [24, 36, 48]}, seeds=[0, 1]))
    assert first.items() < finished_cells().items()
    assert len(finished_cells()) == (results()["status"] == "done").sum() == 12


def test_checkpoints_are_kept_on_request_and_open():
    command = write_sweep(grid={})
    main(command)
    main([*command, "--keep_checkpoints", "true"])
    (checkpoint,) = Path("out").glob("cells/*/checkpoints/last.ckpt")
    assert launch("test", [{"ckpt_path": checkpoint}])[1]["test/nll"] == pytest.approx(
        results()["test/nll"][0]
    )


def test_failed_cells_are_recorded_leave_the_others_running_and_are_tried_again():
    flag = Path("armed").absolute()
    flag.touch()
    variants = {
        "dies": {"trainer.callbacks": plugins.mishap("kill", flag=str(flag))},
        "fine": {},
        "memory": {"trainer.callbacks": plugins.mishap("raise", flag=str(flag))},
        "diverges": SGD | {"model.optimizer.lr": 1e30},
    }
    command = [*write_sweep(variants=variants, grid={}), "--workers", "1"]
    assert main(command) == 1
    errors = results().set_index("variant")["error"]
    assert errors.isna().tolist() == [False, True, False, False]
    assert (
        "worker died" in errors["dies"]
        and "MemoryError" in errors["memory"]
        and "loss became" in errors["diverges"]
    )
    assert json.loads(Path("out/diagnosis.json").read_text())["variants"]["diverges"]["missing"]
    flag.unlink()
    assert main(command) == 1
    assert results()["status"].tolist() == ["done", "done", "done", "failed"]


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_sweep_leaves_no_worker_and_carries_on(ending, status):
    flag = Path("armed").absolute()
    flag.touch()
    # The cheaper cell starts last, and waits.
    slow = {"trainer.callbacks": plugins.mishap("wait", flag=str(flag)), "trainer.max_epochs": 1}
    command = [*write_sweep(variants={"quick": {}, "slow": slow}, grid={}), "--workers", "1"]
    heeds_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job inherits SIG_IGN
    process = subprocess.Popen(
        [*UQHOLE, *command], stderr=subprocess.PIPE, text=True, preexec_fn=heeds_ctrl_c
    )
    try:
        worker = psutil.Process(int(wait_until(lambda: list(Path().glob("armed.*")))[0].suffix[1:]))
        first = wait_until(finished_cells)
        process.send_signal(ending)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    finally:
        process.kill()
    assert process.returncode == status
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    flag.unlink()
    assert main(command) == 0
    assert first.items() < finished_cells().items()


def test_a_sweep_whose_methods_use_tqdm_ends_without_a_warning():
    command = write_sweep({"model": "tests.plugins.Talkative"}, grid={})
    ended = subprocess.run([*UQHOLE, *command], capture_output=True, text=True, check=True)
    assert "2/2" in ended.stderr and "Warning" not in ended.stderr


def test_a_full_disk_is_explained_and_costs_no_finished_cell(refusal, monkeypatch):
    write_bytes = Path.write_bytes

    def until_full(path, content):
        if finished_cells():
            write_bytes(path, content[:9])
            raise OSError(28, "No space left on device")
        return write_bytes(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", until_full)
        assert "No space left on device. Free some space" in refusal(*write_sweep())
    first = finished_cells()
    assert main(write_sweep()) == 0
    assert len(first) == 1 and first.items() < finished_cells().items()
    assert not list(Path("out/cells").rglob(".*"))


def test_a_folder_in_use_or_of_another_kind_is_refused(refusal):
    with claimed("out", "sweep"):
        assert "Another uqhole command" in refusal(*write_sweep())
    fit({"out": "out"})
    assert "holds a run" in refusal(*write_sweep())


@pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
@pytest.mark.parametrize("version", [None, "2"])
def test_cells_of_a_dataset_too_large_to_verify_are_reused_only_under_a_version(version):
    data = {
        "data.source": "tests.plugins.Lazy",
        "data.test_size": 20,
        "data.workers": 0,
        "data.version": version,
    }
    command = write_sweep(data, grid={"data.train_size": [24]})
    assert main(command) == 0
    before = finished_cells()
    assert main(command) == 0
    assert finished_cells().keys() == before.keys() and (finished_cells() == before) == bool(version)
