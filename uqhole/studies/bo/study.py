"""Does a BO study's missing runs, and stores its table and findings."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqhole.errors import notify
from uqhole.runs.jobs.executor import Job, Workers, complete
from uqhole.storage.files import is_whole_json, read_json, write_csv, write_json, write_yaml
from uqhole.storage.folders import prepare_study_folder
from uqhole.studies.bo.findings import find
from uqhole.studies.bo.problems.tuning import TuningTask
from uqhole.studies.bo.run import OptimisationRun, Trace, execute_run
from uqhole.studies.bo.spec import AXES, Study

SCORES = ("calibration_error", "sharpness", "elpd")
MEASURES = (
    "instant_regret",
    "total_regret",
    *SCORES,
    "expected_error",
    "initial_calibration_error",
    "noisy_instant_regret",
    "noisy_total_regret",
    "picked_regret",
    "seconds",
)


def plan(study: Study) -> list[OptimisationRun]:
    axes = [getattr(study, axis) for axis in AXES] + [[study.protocol]]
    return [OptimisationRun(*values) for values in itertools.product(*axes)]


@dataclass
class TraceStore:
    folder: Path
    unit: str = "runs"

    def path(self, key: str) -> Path:
        return self.folder / "runs" / f"{key}.json"

    def has(self, name: str) -> bool:
        return is_whole_json(self.path(name))

    def put(self, name: str, result: Trace) -> None:
        write_json(self.path(name), result)


def _measures(trace: Trace) -> dict[str, float]:
    """Sum a run's trace up. Calibration, sharpness and ELPD are the last step's."""
    found = {
        "instant_regret": trace["regret"][-1],
        "total_regret": sum(trace["regret"]),
        "noisy_instant_regret": trace["noisy_regret"][-1],
        "noisy_total_regret": sum(trace["noisy_regret"]),
        "picked_regret": trace["picked_regret"][-1],
        "seconds": trace["seconds"],
    }
    if "calibration_error" in trace:
        found |= {name: trace[name][-1] for name in SCORES}
        found["expected_error"] = trace["expected_error"]
        found["initial_calibration_error"] = trace["calibration_error"][0]
    return found


def _cost(run: OptimisationRun) -> float:
    return 0.05 if run.surrogate.class_path == "random" else 2 if run.recalibrate else 1


def run_study(study: Study, folder: Path, workers: Workers) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Run a study, and return its table of runs and its findings. The caller holds the folder's lock."""
    prepare_study_folder(folder, "study", "runs")
    write_yaml(folder / "config.yaml", study.content)
    for problem in study.problems:
        if isinstance(problem, TuningTask):
            problem.build(workers)

    runs, store = plan(study), TraceStore(folder)
    jobs = {run.key: Job(run.label, run, _cost(run)) for run in runs}
    failures = complete(execute_run, jobs, store, workers)

    rows, regret, calibration = [], {}, {}
    for number, run in enumerate(runs):
        failure = failures.get(run.key)
        rows.append(run.columns | dict.fromkeys(MEASURES, np.nan))
        rows[-1] |= {"run": run.key, "status": "failed" if failure else "done", "error": failure}
        if not failure:
            trace = read_json(store.path(run.key))
            rows[-1] |= _measures(trace)
            regret[number] = trace["regret"]
            if "calibration_curve" in trace:
                calibration[number] = trace["calibration_curve"][-1]
            for notice in set(trace["notices"]):
                notify(f"{run.surrogate.name}: {notice}")
    results = pd.DataFrame(rows)
    findings = find(results, *(pd.DataFrame.from_dict(c, orient="index") for c in (regret, calibration)))
    write_csv(folder / "results.csv", results)
    write_json(folder / "findings.json", findings | {"rows": len(results)})
    return results, read_json(folder / "findings.json")
