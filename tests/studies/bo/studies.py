"""A BO study small enough to run in a test."""

from pathlib import Path

import yaml

from uqhole.studies.bo.run import search_pool
from uqhole.studies.bo.spec import Study
from uqhole.studies.bo.study import plan

QUICK = {"epochs": 150, "epochs_per_point": 15}
SURROGATES = {
    "gp": "gp",
    "forest": {"name": "forest", "init_args": {"trees": 20}},
    "ensemble": {"name": "ensemble", "init_args": QUICK},
    "bnn": {"name": "bnn", "init_args": QUICK},
}
NEAREST = {"class_path": "tests.plugins.Nearest"}
SMALL = {
    "problems": [{"name": "Sphere", "dim": 2}],
    "surrogates": [SURROGATES["forest"], "random"],
    "steps": 4,
    "pool": 200,
    "test": 100,
}


def write_study(**keys):
    Path("study.yaml").write_text(yaml.safe_dump(SMALL | keys))
    return ["bo", "--config", "study.yaml", "--out", "out"]


def runs(**keys):
    return plan(Study.of(SMALL | keys))


def traces(**keys):
    return [search_pool(run) for run in runs(**keys)]


def function(name):
    return {"function": f"tests.plugins.{name}", "name": "mine", "bounds": [[0, 1], [-1, 1]]}
