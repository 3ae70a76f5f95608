"""Running a check from its options to ``answer.json``."""

import math
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from uqhole.checking import answer
from uqhole.checking.candidates import SECONDS_PER_CELL, candidates
from uqhole.checking.choice import (
    FEWEST_EXAMPLES,
    CandidateResult,
    choose,
    detection_of,
    result_of,
    with_verdicts,
)
from uqhole.checking.handover import clear_model, figures_in_use, figures_on_test, hand_over, imports_of
from uqhole.checking.planning import (
    FEWEST_SEEDS,
    YARDSTICK,
    CellMaker,
    PlannedFit,
    default_minutes,
    make_plan,
    overhead,
)
from uqhole.checking.understanding import understand
from uqhole.config.settings import Settings
from uqhole.errors import collecting, require
from uqhole.experiment.trainer import quiet_lightning
from uqhole.hole.cells import Cell, CellStore, run_names
from uqhole.hole.conclusion import write_diagnosis
from uqhole.hole.promises import with_overconfidence
from uqhole.hole.study import run_cells, stored_means, table_of
from uqhole.jobs.executor import Workers
from uqhole.jobs.workers import available_cores
from uqhole.storage.files import FORMAT, is_whole_json, read_json, write_json, write_yaml, writing
from uqhole.storage.folders import ledger_of, prepare_study_folder
from uqhole.storage.ledger import FILES
from uqhole.storage.runs import CONFIG

ANSWER = "answer.json"
_FINAL = ("conformal_coverage", "conformal_per_class", "temperature_scaling", "save_samples")
_SHARED = ("trainer.accelerator", "trainer.devices", "trainer.logger", "trainer.enable_progress_bar")


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class Check:
    """Making one reads the data and resolves every kind of run, so that mistakes show before any trains."""

    def __init__(
        self, settings: Settings, minutes: float | None, workers: Workers, name: str | None = None
    ) -> None:
        require(minutes is None or 0 < minutes < math.inf, f"--minutes must be above 0, not {minutes}.")
        self.settings, self.workers, self.cores = settings, workers, available_cores()
        self.cores = min(workers.count or self.cores, self.cores)
        of_data = {k: v for k, v in settings.items() if k.partition(".")[0] in ("data", "seed_everything")}
        shared, final = ({k: v for k, v in settings.items() if k in keys} for keys in (_SHARED, _FINAL))
        own = {k: v for k, v in settings.items() if k not in of_data | shared | final}
        with collecting([]) as self.notices, quiet_lightning():
            self.data = data = understand(of_data, name)
            self.minutes = minutes or default_minutes(data)
            self.plan = make_plan(data, candidates(data, own), self.minutes, self.cores)
            self._cell = CellMaker(data, shared, final)
            if data.examples >= FEWEST_EXAMPLES:
                self._cells(self.plan.tests(self.plan.candidates[0].name)[:1] + self.plan.trials)
        self.assumptions = list(data.assumptions)
        self._failures: dict[str, str] = {}
        self._done: dict[str, Cell] = {}

    def _cells(self, runs: list[PlannedFit]) -> list[Cell]:
        with quiet_lightning():
            return [self._cell(run) for run in runs]

    def _run(self, step: str, runs: list[PlannedFit], kept: str | None = None) -> pd.DataFrame:
        """The table of these runs. The candidate that is ``kept`` stores its checkpoint."""
        cells = self._cells(runs)
        if new := [cell for cell in cells if cell.key not in self._done]:
            _say(step)
            store = CellStore(self.folder, {c.key for c in new if c.variant == kept}, run_names(new))
            self._failures |= run_cells(new, store, self.workers)
            self._done |= {cell.key: cell for cell in new}
        axes = {"size_axis": [run.candidate.axis for run in runs]}
        ranks = {"size_rank": [run.candidate.sizes.index(run.size) + 1 for run in runs]}
        return table_of(cells, self.folder, self._failures).assign(**axes, **ranks)

    def _pace(self) -> float:
        """The time taken over its estimate. From stored times, so that resuming changes nothing."""
        done = [cell for cell in self._done.values() if cell.key not in self._failures]
        table = table_of(done, self.folder, {})
        spent = table[["fit_seconds", "test_seconds"]].sum().sum() + SECONDS_PER_CELL * len(done)
        return float(spent) / sum(cell.seconds for cell in done)

    def _seeds_in_time(self) -> list[int]:
        plan, pace = self.plan, self._pace()
        each = sum(run.seconds for run in plan.grid(plan.seeds[:1]))
        excess = plan.seconds - (60 * self.minutes - overhead(self.data)) * self.cores / pace
        count = max(len(plan.seeds) - max(math.ceil(excess / each), 0), FEWEST_SEEDS)
        if count < len(plan.seeds):
            self.assumptions.append(
                f"The runs were slower than planned, so {count} seeds ran. More --minutes would allow more."
            )
        return plan.seeds[:count]

    def _judge(self, candidate_results: dict[str, CandidateResult], trials: pd.DataFrame) -> None:
        """Give the candidate_results their verdicts, and store the grid as a sweep does."""
        plan, grid = self.plan, trials
        if any(candidate.learnt for candidate in candidate_results.values()):
            wanted = plan.grid(self._seeds_in_time())
            table = self._run("Varying the data and the model's size", wanted + plan.regions)
            grid = table[: len(wanted)].dropna(axis=1, how="all").assign(error=table["error"])
            for name, runs in table[len(wanted) :].groupby("variant"):
                candidate_results[str(name)].detection |= detection_of(runs)
        diagnosis = write_diagnosis(
            self.folder, with_overconfidence(grid, partial(stored_means, self.folder))
        )
        self.notices += [notice for notice in diagnosis["notices"] if notice not in self.notices]
        for name, candidate in candidate_results.items():
            with_verdicts(candidate, diagnosis["variants"][name])

    def _compare(self) -> tuple[list[str], str | None, dict[str, Any]]:
        data, plan = self.data, self.plan
        _say(plan.in_words(self.cores))
        trials = self._run("Training each method at its full size", plan.trials)
        candidate_results = {
            c.name: result_of(c.called, trials[trials["variant"] == c.name], data) for c in plan.candidates
        }
        self._judge(candidate_results, trials)
        outcomes = choose(candidate_results, data.measure)
        chosen = next((name for name, outcome in outcomes.items() if outcome == "chosen"), None)
        variants = {
            name: {"outcome": outcomes[name], "mean_detection": s.mean_detection, "test": None} | asdict(s)
            for name, s in candidate_results.items()
        }
        if not any(candidate.learnt for candidate in candidate_results.values()):
            return answer.nothing_learnt(data, candidate_results), None, {"variants": variants}

        tested = self._test(chosen)
        yardstick = tested.pop(YARDSTICK, None)
        for name, figures in tested.items():
            variants[name]["test"] = figures
        found = {"variants": variants, "yardstick": yardstick}
        if not chosen:
            return answer.nothing_passes(data, candidate_results), None, found
        tested[chosen] |= figures_in_use(
            hand_over(self.folder / "cells" / tested[chosen]["cell"], self.folder)
        )
        return (
            answer.recommendation(data, candidate_results, chosen, tested[chosen], yardstick),
            chosen,
            found,
        )

    def _test(self, chosen: str | None) -> dict[str, dict[str, Any]]:
        runs = self.plan.tests(chosen)
        table = self._run("Testing, now that the choice is made", runs, chosen) if runs else pd.DataFrame()
        tested = {}
        for run in table.to_dict("records"):
            done = run["status"] == "done"
            require(done or run["variant"] != chosen, f"The chosen model failed its last fit: {run['error']}")
            if done:
                tested[run["variant"]] = figures_on_test(self.folder / "cells" / run["cell"])
            if done and run["variant"] == chosen:
                self.notices += [notice for notice in run["notices"] if notice not in self.notices]
        return tested

    def _limits(self) -> list[str]:
        data, plan, said = self.data, self.plan, []
        if plan.full < data.train_size:
            said.append(
                f"To keep to {self.minutes:g} minutes, models train on {plan.full:,} of the "
                f"{data.train_size:,} training examples. More --minutes would use more."
            )
        if not plan.is_whole:
            said.append(
                f"The six tests ran on up to {plan.sizes[-1]:,} examples, and the choice on {plan.full:,}."
            )
        everything = data.train_size + data.val_size
        if plan.yardstick and (rows := plan.yardstick.rows(everything)) < everything:
            said.append(
                f"To save time, each tree of the default forest draws {rows:,} of the {everything:,} rows."
            )
        return said

    def require_room(self, out: str | Path | None, overwrite: bool) -> None:
        """A check of the same data resumes. One of other data would lose its answer and its model."""
        path, data = Path(out or "").expanduser() / ANSWER, self.data
        if overwrite or not (out and is_whole_json(path)):
            return
        earlier = read_json(path)["data"]
        is_alike = (earlier["name"], earlier["examples"]) == (data.name, data.examples)
        require(
            earlier["digest"] == data.digest if "digest" in earlier else is_alike,
            f"{out} holds a check of other data, with its answer and any model. Choose another --out, or add "
            "--overwrite to replace it.",
        )

    def execute(self, folder: Path) -> dict[str, Any]:
        """Run what the folder lacks, and return what ``answer.json`` holds. The caller holds its lock."""
        self.folder, data = folder, self.data
        prepare_study_folder(folder, "check", "cells")
        clear_model(folder)
        with writing(folder):
            ledger_of(folder).remove(*(name for name in FILES["check"] if name != "tensorboard/hparams.yaml"))
        write_yaml(folder / CONFIG, self.settings | data.settings)
        enough = data.examples >= FEWEST_EXAMPLES
        self.assumptions += self._limits() if enough else []
        for assumption in self.assumptions:
            _say(assumption)
        sentences, chosen, found = self._compare() if enough else (answer.too_small(data), None, {})
        CellStore(folder, runs=run_names(list(self._done.values()))).show_only_these()
        content = {
            "format": FORMAT,
            "answer": " ".join(sentences),
            "recommended": chosen,
            "variants": {},
            "yardstick": None,
            **found,
            "data": {
                "name": data.name,
                "examples": data.examples,
                "val_size": data.val_size,
                "digest": data.digest,
            },
            "imports": imports_of(folder),
            "measure": data.measure,
            "train_size": self.plan.full,
            "assumptions": self.assumptions + self.notices,
            "failed": len(self._failures),
        }
        write_json(folder / ANSWER, content)
        return content
