import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

from tests.helpers import REPOSITORY, SMALL, flags, stored_metrics
from tests.studies.sweep.grids import grid
from uqhole import diagnose, write_report
from uqhole.cli import main
from uqhole.cli.tables import print_verdicts
from uqhole.config.settings import flatten
from uqhole.storage.files import write_json
from uqhole.studies.sweep.remedies import REMEDIES
from uqhole.studies.sweep.spec import Sweep

LANGEVIN, RESIDUAL, STANDARDISING = (remedy.name for remedy in REMEDIES)
VARIANTS = {LANGEVIN: "Langevin", RESIDUAL: "residual GP", STANDARDISING: "ensemble"}
BACKWARDS = {"ood/far/auroc": 0.3}
each_remedy = pytest.mark.parametrize("remedy", REMEDIES, ids=lambda remedy: VARIANTS[remedy.name])


def collapsing(size, parameters):
    return size**-0.3 * parameters**-0.5


@each_remedy
def test_each_claim_rests_on_the_stored_comparison(remedy):
    study, plain = ("compare", "not standardised") if remedy.name == STANDARDISING else ("target", "ensemble")
    files = sorted(REPOSITORY.glob(f"docs/results/remedies/{study}_*/comparison.csv"))
    table = pd.concat(pd.read_csv(file, index_col="variant") for file in files)
    for check in remedy.verdicts:
        before, after = (list(table.loc[[name], check]) for name in (plain, VARIANTS[remedy.name]))
        assert "violated" not in after
        assert "violated" in before or set(after) == {"holds"}


@each_remedy
def test_the_lines_are_the_settings_that_were_measured(remedy):
    sweep = Sweep.read(REPOSITORY / "configs/remedies/target.yaml")
    lines, measured = flatten(yaml.safe_load("\n".join(remedy.config))), sweep.variants[VARIANTS[remedy.name]]
    assert measured.items() <= lines.items() <= (sweep.base | measured).items()


@each_remedy
def test_the_lines_can_follow_a_config(remedy):
    Path("remedy.yaml").write_text("\n".join(remedy.config))
    small = flags(SMALL, {"data.dataset": "digits", "data.ood": [], "out": "out", "model.members": 2})
    configs = ["--config", str(REPOSITORY / "configs/mnist/ensemble.yaml"), "--config", "remedy.yaml"]
    assert main(["fit", *configs, *small]) == 0
    wanted = yaml.safe_load("\n".join(remedy.config)).get("model.class_path", "DeepEnsemble")
    assert stored_metrics("out")["method"] == wanted


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        (grid(), {}),
        (grid(collapsing), {LANGEVIN: ["size"], RESIDUAL: ["size"]}),
        (grid(collapsing, method="LangevinEnsemble"), {RESIDUAL: ["size"]}),
        (grid(lambda size, _: size**0.3), {LANGEVIN: ["data"], RESIDUAL: ["data"]}),
        (grid(**BACKWARDS, inputs="numbers"), {LANGEVIN: ["ood"]}),
        (grid(**BACKWARDS, inputs="images"), {LANGEVIN: ["ood"], STANDARDISING: ["ood"]}),
    ],
    ids=["healthy", "size", "already tried", "data", "a table", "images"],
)
def test_a_verdict_names_those_for_its_violations(runs, expected):
    named = diagnose(runs)["variants"]["base"]["remedies"]
    assert {remedy["name"]: remedy["mends"] for remedy in named} == expected


def test_the_terminal_and_the_report_show_each_once(capsys):
    runs = pd.concat([grid(collapsing, variant="a"), grid(lambda size, _: size**0.3, variant="b")])
    diagnosis = diagnose(runs)
    shutil.copytree(REPOSITORY / "tests/fixtures/format-1/sweep", "out")
    write_json(Path("out/diagnosis.json"), diagnosis)
    print_verdicts(diagnosis["variants"])
    terminal, page = capsys.readouterr().out, write_report("out").read_text()
    for text in (terminal, page):
        assert text.count("\n".join(REMEDIES[0].config)) == 1
        assert "for size, data" in text and STANDARDISING not in text
