"""A command removes only what it wrote, and notices what was damaged."""

import shutil
from pathlib import Path

import pytest

from tests.helpers import REPOSITORY, SMALL, fit, flags, stored_metrics
from tests.studies.sweep.sweeps import finished_cells, write_sweep
from uqhole import UserError, load
from uqhole.cli import main

THEIRS = ("tensorboard/events.out.tfevents.1.mine", "tensorboard/run/notes.txt", "figures/mine.png")
ONE_CELL = {"grid": {"data.train_size": [24]}}


def plant(*names):
    for name in names:
        Path("out", name).parent.mkdir(parents=True, exist_ok=True)
        Path("out", name).write_text("mine")


def are_intact(*names):
    return all(Path("out", name).read_text() == "mine" for name in names)


def cut(path, whole_lines=False):
    content = Path(path).read_bytes()
    half = content[: len(content) // 2]
    Path(path).write_bytes(half[: half.rindex(b"\n") + 1] if whole_lines else half)


def test_a_sweep_keeps_a_users_files_and_rebuilds_its_own(refusal):
    plant(*THEIRS)
    sweep = write_sweep(**ONE_CELL)
    assert main(sweep) == 0
    (cell,) = (path.parent for path in finished_cells())
    whole = (cell / "scores.csv").read_bytes()
    cut("out/spread.csv", whole_lines=True)
    assert "spread.csv cannot be read (it is missing, or cut off)" in refusal("report", "out")
    cut("out/diagnosis.json")
    cut(cell / "scores.csv", whole_lines=True)
    assert main(sweep) == 0
    assert (cell / "scores.csv").read_bytes() == whole and are_intact(*THEIRS)
    assert len(list(Path("out/tensorboard").glob("*.uqhole"))) == 1


@pytest.mark.parametrize("name", ["comparison.csv", "spread.csv", "config.yaml"])
def test_a_sweep_refuses_to_replace_a_users_file(name, refusal):
    plant(name)
    assert f"holds {name}, which uqhole did not write" in refusal(*write_sweep(**ONE_CELL))
    assert are_intact(name) and not finished_cells()


def test_overwriting_a_run_removes_only_its_own():
    plant(*THEIRS)
    fit({"out": "out", "save_samples": True})
    curves = list(Path("out/tensorboard").glob("*.uqhole"))
    fit({"out": "out", "overwrite": True})
    assert are_intact(*THEIRS) and not Path("out/samples.npz").exists()
    assert curves and not any(map(Path.exists, curves))


def test_a_released_folder_can_be_overwritten_and_keeps_a_users_files():
    shutil.copytree(next(REPOSITORY.glob("tests/fixtures/format-1/*/checkpoints")).parent, "out")
    plant(*THEIRS)
    fit({"out": "out", "overwrite": True, "seed_everything": 7})
    assert stored_metrics("out")["seed"] == 7 and are_intact(*THEIRS)


def test_neither_an_input_nor_another_commands_results_are_replaced(refusal):
    Path("t.csv").write_text(
        "y,mean,std,target\n" + "".join(f"{n},{n + 1},1,{'ab'[n % 2]}\n" for n in range(40))
    )
    for out in ("out", "other"):
        fit({"out": out, "data.dataset": "t.csv", "data.train_size": 20})
    shutil.copy("t.csv", "out/scores.csv")
    before = {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}
    again = ("--out", "out", "--overwrite", "true")
    assert "holds a run" in refusal("calibration", "out/scores.csv", *again)
    own, other = (("--ckpt_path", f"{name}/checkpoints/last.ckpt") for name in ("out", "other"))
    assert "is an input" in refusal("predict", *own, "--data.predict", "out/scores.csv", *again)
    assert "another model's checkpoint" in refusal("test", *other, *again)
    assert before == {path: path.read_bytes() for path in before}


@pytest.mark.parametrize("whole_lines", [False, True])
def test_a_report_refuses_cut_off_scores(whole_lines, refusal):
    cut(fit({"out": "out"})[0] / "scores.csv", whole_lines)
    assert "cut off" in refusal("report", "out")


def test_a_checkpoint_with_zeroed_bytes_is_refused(refusal):
    path = fit()[0] / "checkpoints/last.ckpt"
    with path.open("r+b") as file:
        file.seek(100_000)
        file.write(bytes(32_768))
    assert "corrupt" in refusal("test", *flags({"ckpt_path": str(path)}, SMALL))
    with pytest.raises(UserError, match="corrupt"):
        load(path)
