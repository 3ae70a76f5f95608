import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import uqhole
from tests import plugins
from tests.helpers import UQHOLE, stored_metrics
from tests.methods.built_in import QUICK
from uqhole.cli import main
from uqhole.cli.help import full_help
from uqhole.config.settings import flatten
from uqhole.runs.configured import resolve


def test_fit_with_no_arguments_learns_digits_and_prints_its_table(capsys):
    assert main(["fit"]) == 0
    (folder,) = Path("logs").iterdir()
    metrics, output = stored_metrics(folder), capsys.readouterr()
    assert metrics["test/accuracy"] > 0.9
    assert metrics["ood/held_out/gap"] > 0
    assert f"{metrics['ood/held_out/auroc']:.4f}" in output.out
    assert "Training" in output.err


def test_help_imports_nothing_heavy():
    script = "import sys; from uqhole.cli import main; main(['--help']); print('torch' in sys.modules)"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "sweep" in output
    assert output.endswith("False\n")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--help"], "--save_samples"),
        (["--model.help", "MCDropout"], "The number of passes"),
        (["--data.help"], "train_size"),
    ],
)
def test_a_commands_help(flags, expected, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["fit", *flags])
    assert expected in capsys.readouterr().out


def test_print_config_prints_what_would_run(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["fit", "--model", "MCDropout", "--print_config"])
    assert yaml.safe_load(capsys.readouterr().out)["model"]["init_args"]["dropout"] == 0.5


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("fti", "Did you mean 'fit'"),
        ("fit stray", "'stray' is not an option"),
        ("fit --out", "--out needs a value"),
        ("fit --config none.yaml", "none.yaml cannot be read"),
        ("fit --model Ensemble", "Did you mean 'DeepEnsemble'"),
        ("fit --model [1]", "model must name a class"),
        ("fit --model MLP", "must be a subclass of uqhole.Predictor"),
        ("fit --model.memers 3", "Did you mean 'members'"),
        ("fit --model.members 0", "at least 1"),
        ("fit --model.members many", "model.members = 'many' is not valid: expected int."),
        ("fit --model MCDropout --model.dropout 1", "above 0 and below 1"),
        ("fit --model MeanFieldVI --model.prior_std 0", "prior_std must be positive"),
        ("fit --model.backbone nowhere.Net", "No module named 'nowhere'"),
        ("fit --model.backbone torch.nn.Flatten", "must take `shape` and `outputs`"),
        ("fit --model.backbone.hidden wide", "model.backbone.hidden = 'wide' is not valid: expected list."),
        ("fit --model.backbone.hidden [0]", "must be positive"),
        ("fit --model.backbone.init xavier", "expected 'pytorch', 'he'"),
        ("fit --model.optimizer.momentum 0.9", "Adam has no option 'momentum'"),
        ("fit --model.optimizer.lr -1", "Invalid learning rate"),
        ("fit --model.optimizer LBFGS", "LBFGS does not suit"),
        ("fit --model.scheduler StepLR", "required: step_size"),
        ("fit --model.scheduler ReduceLROnPlateau", "Use a fixed schedule"),
        ("fit --data.batch_size 0", "batch_size must be at least 1"),
        ("fit --data.ood [mnsit]", "Did you mean 'mnist'"),
        ("fit --seed 1", "uqhole has no option 'seed'"),
        ("fit --trainer.max_epoch 1", "Did you mean 'max_epochs'"),
        ("fit --trainer.max_epochs 0", "nothing to do"),
        ("fit --trainer.accelerator abacus", "abacus"),
        (
            "fit --trainer.accelerator cpu --trainer.devices 2 --trainer.strategy ddp_spawn",
            "Use --trainer.strategy ddp",
        ),
        ("test", "needs --ckpt_path"),
        ("report nowhere", "holds no finished run or study"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing_behind(refusal, command, expected):
    assert expected in refusal(*command.split())
    assert not list(Path().glob("logs/*"))


@pytest.mark.parametrize(("kind", "status"), [("interrupt", 130), ("term", 143)])
def test_a_stopped_run_does_not_report_success(kind, status):
    endless = {"trainer.max_epochs": -1, "trainer.callbacks": plugins.mishap(kind, epoch=1)}
    Path("c.yaml").write_text(yaml.safe_dump(endless))
    done = subprocess.run([*UQHOLE, "fit", "--config", "c.yaml"], capture_output=True, text=True)
    assert done.returncode == status
    assert "Traceback" not in done.stderr


def test_configs_are_copied_but_never_over_an_edited_one(refusal):
    assert main(["configs", "mine"]) == main(["configs", "mine"]) == 0
    Path("mine/mnist/ensemble.yaml").write_text("# edited")
    assert "ensemble.yaml" in refusal("configs", "mine")
    assert Path("mine/mnist/ensemble.yaml").read_text() == "# edited"


def test_every_public_name_loads():
    assert [getattr(uqhole, name).__name__ for name in uqhole.__all__] == uqhole.__all__


def test_fits_help_opens_with_twenty_real_options_and_every_method(capsys):
    with pytest.raises(SystemExit):
        main(["fit", "--help"])
    opening = capsys.readouterr().out.partition("Every other option follows")[0]
    options = re.findall(r"^  --(\S+)", opening, re.MULTILINE)
    assert len(options) == 20 and set(options) - {"config", "out"} <= set(flatten(resolve([]).plain()))
    assert all(f"\n  {name} " in opening for name in QUICK)


def test_fits_help_is_made_once_and_again_if_it_was_cut_off(monkeypatch):
    first = full_help("fit")
    monkeypatch.setattr("uqhole.config.parser.help_text", lambda: "made again")
    assert full_help("fit") == first
    Path("cache/uqhole/help-fit.txt").write_text(first[:100])
    assert full_help("fit").endswith("made again")


def test_commands_that_train_nothing_do_not_import_lightning():
    studies = "uqhole.api, " + ", ".join(
        f"uqhole.studies.{name}"
        for name in ("sweep.audits", "calibration.table", "report.check", "report.bo")
    )
    code = f"import sys, {studies}; print({{'lightning', 'torchmetrics', 'torchvision'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
