"""Runs a check, from its options to ``answer.json``."""

import math
import sys
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from uqhole.config.settings import Settings
from uqhole.errors import UserError, UserNotice, once_each, require
from uqhole.runs.jobs.executor import Workers
from uqhole.runs.jobs.workers import available_cores
from uqhole.runs.run import build_data
from uqhole.runs.trainer import quiet_lightning
from uqhole.storage.files import FORMAT, is_whole_json, read_json, write_json, write_yaml, writing
from uqhole.storage.folders import ledger_of, prepare_study_folder
from uqhole.storage.ledger import FILES
from uqhole.storage.runs import CONFIG, METRICS
from uqhole.studies.check import answer, handover
from uqhole.studies.check.candidates import (
    ONE_SIZE,
    SECONDS_PER_CELL,
    Candidate,
    ProcessCandidate,
    candidates,
)
from uqhole.studies.check.cautions import about_leaks, about_shifts
from uqhole.studies.check.choice import (
    FEWEST_EXAMPLES,
    CandidateResult,
    add_detection,
    choose,
    result_of,
    set_verdicts,
)
from uqhole.studies.check.forecast import forecast, in_words
from uqhole.studies.check.live import fit_and_mend
from uqhole.studies.check.measures import MEASURES, spelt_score
from uqhole.studies.check.planning import (
    FEWEST_SEEDS,
    MOST_SEEDS,
    SMALL_TABLE,
    USUAL_CORES,
    CellMaker,
    PlannedFit,
    default_minutes,
    make_plan,
    overhead,
)
from uqhole.studies.check.summary import DataSummary
from uqhole.studies.check.supplied import TrainingCode, supplied_candidates
from uqhole.studies.check.trials import run_job, run_jobs, run_trial
from uqhole.studies.check.unfamiliar import nearest_neighbour_aurocs
from uqhole.studies.sweep.cells import Cell, CellStore, run_names
from uqhole.studies.sweep.conclusion import write_diagnosis
from uqhole.studies.sweep.promises import stored_means, with_overconfidence
from uqhole.studies.sweep.study import run_cells, table_of

ANSWER = "answer.json"
_FINAL = (
    "conformal_coverage",
    "conformal_per_class",
    "temperature_scaling",
    "save_samples",
    "max_error",
    "error_tolerance",
)
_SHARED = ("trainer.accelerator", "trainer.devices", "trainer.logger", "trainer.enable_progress_bar")


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _seeds_to_decide(entry: dict[str, Any]) -> int:
    """Count the seeds that would decide those of a variant's open tests that are within reach."""
    needs = [claim["needs"] for claim in entry["deciding"].values() if claim and claim.get("needs")]
    counts = [need["seeds"] for need in needs if need["seeds"] and need["seeds"] <= 2 * MOST_SEEDS]
    return min(max(counts, default=0), MOST_SEEDS)


class CheckStudy:
    """Runs a check. Making one reads the data and resolves the runs, so that mistakes show early."""

    def __init__(
        self,
        settings: Settings,
        minutes: float | None,
        workers: Workers,
        name: str | None = None,
        estimator: Any = None,
        train: TrainingCode | None = None,
    ) -> None:
        require(minutes is None or 0 < minutes < math.inf, f"--minutes must be above 0, not {minutes}.")
        self.settings, self.workers, self.keeps_time = settings, workers, minutes is not None
        self.cores = min(workers.count or available_cores(), available_cores()) if minutes else USUAL_CORES
        of_data = {k: v for k, v in settings.items() if k.partition(".")[0] in ("data", "seed_everything")}
        shared, final = ({k: v for k, v in settings.items() if k in keys} for keys in (_SHARED, _FINAL))
        of_model = {k: v for k, v in settings.items() if k not in of_data | shared | final}
        with once_each() as self.notices, quiet_lightning():
            self.data = data = DataSummary(of_data, name)
            self.minutes = minutes or default_minutes(data)
            self.supplied = supplied_candidates(data, estimator, train)
            require(
                not (of_model and self.supplied), "The config describes a model too. Put one model on trial."
            )
            self.plan = make_plan(data, candidates(data, of_model, self.supplied), self.minutes, self.cores)
            self._cell = CellMaker(data, shared, final)
            if data.examples >= FEWEST_EXAMPLES:
                self._cells([*self.plan.final(self.plan.candidates[0]), *self.plan.trials])
        self.assumptions = list(data.assumptions)
        self._failures: dict[str, str] = {}
        self._done: dict[str, Cell] = {}
        self.trained: Any = None

    def _cells(self, runs: list[PlannedFit]) -> list[Cell]:
        with quiet_lightning(), warnings.catch_warnings(action="ignore", category=UserNotice):
            return [self._cell(run) for run in runs]

    def _run(self, step: str, runs: list[PlannedFit], kept: str | None = None) -> pd.DataFrame:
        """Do the runs that are new, and return the table of all. The ``kept`` one stores its checkpoint."""
        cells = self._cells(runs)
        if new := [cell for cell in cells if cell.key not in self._done]:
            _say(step)
            store = CellStore(self.folder, {c.key for c in new if c.variant == kept}, run_names(new))
            methods = {cell.key: run.candidate.live_method() for cell, run in zip(cells, runs, strict=True)}
            for cell in {cell.key: cell for cell in new if methods[cell.key]}.values():
                self._run_here(cell, methods[cell.key], store)
            for_workers = [cell for cell in new if not methods[cell.key]]
            self._failures |= run_cells(for_workers, store, self.workers, run_job, run_jobs)
            self._done |= {cell.key: cell for cell in new}
        axes = {"size_axis": [run.candidate.axis for run in runs]}
        ranks = {"size_rank": [run.candidate.sizes.index(run.size) + 1 for run in runs]}
        return table_of(cells, self.folder, self._failures).assign(**axes, **ranks)

    def _run_here(self, cell: Cell, method: Any, store: CellStore) -> None:
        """Run a user's function in this process, and always afresh, since it may have changed."""
        try:
            if cell.is_trial:
                files = run_trial(cell, method)
            else:
                files, self.trained = fit_and_mend(cell, method.estimator)
            store.put(cell.key, files)
        except UserError as error:
            self._failures[cell.key] = str(error).replace("model.estimator", "your model")

    def _first_score(self) -> None:
        """Run one quick cell in this process, and print its score to read while the rest run."""
        plan, data = self.plan, self.data
        size = max((size for size in plan.sizes if size <= SMALL_TABLE), default=None)
        process = next((c for c in plan.candidates if isinstance(c, ProcessCandidate)), None)
        if not (process and size):
            return
        (cell,) = self._cells([PlannedFit(process, ONE_SIZE, size, plan.seeds[0])])
        store = CellStore(self.folder)
        with suppress(UserError):  # which its turn in the grid reports
            if not store.has(cell.key):
                store.put(cell.key, run_trial(cell))
            if (score := read_json(store.path(cell.key) / METRICS)[f"test/{data.measure}"]) is not None:
                measure, shown = MEASURES[data.measure], spelt_score(score, data.measure)
                _say(f"Provisional: a Gaussian process's {measure} on {size:,} examples is {shown}.")

    def _pace(self) -> float:
        """Return the time taken over its estimate, from stored times so that resuming changes nothing."""
        done = [cell for cell in self._done.values() if cell.key not in self._failures]
        table = table_of(done, self.folder, {})
        spent = table[["fit_seconds", "test_seconds"]].sum().sum() + SECONDS_PER_CELL * len(done)
        return float(spent) / sum(cell.seconds for cell in done)

    def _seeds_in_time(self) -> list[int]:
        if not self.keeps_time:
            return self.plan.seeds
        plan, pace = self.plan, self._pace()
        each = sum(run.seconds for run in plan.grid(plan.seeds[:1]))
        excess = plan.seconds - (60 * self.minutes - overhead(self.data)) * self.cores / pace
        count = max(len(plan.seeds) - max(math.ceil(excess / each), 0), FEWEST_SEEDS)
        if count < len(plan.seeds):
            self.assumptions.append(
                f"The runs were slower than planned, so {count} seeds ran. More --minutes would allow more."
            )
        return plan.seeds[:count]

    def _diagnose(
        self, results: dict[str, CandidateResult], runs: list[PlannedFit], step: str
    ) -> dict[str, Any]:
        """Give the results their verdicts on this grid, and store it as a sweep does."""
        order = [candidate.name for candidate in self.plan.candidates]
        runs = sorted(runs, key=lambda run: order.index(run.candidate.name))
        self._grid = self._run(step, runs).dropna(axis=1, how="all")
        self._grid["error"] = self._grid.get("error")
        table = with_overconfidence(self._grid, partial(stored_means, self.folder))
        diagnosis = write_diagnosis(self.folder, table)
        self.notices += [notice for notice in diagnosis["notices"] if notice not in self.notices]
        for name, candidate in results.items():
            set_verdicts(candidate, diagnosis["variants"][name])
        return diagnosis["variants"]

    def _more_seeds(
        self, results: dict[str, CandidateResult], entries: dict[str, Any], seeds: list[int]
    ) -> list[PlannedFit]:
        """Plan the seeds that would decide a test, for the model on trial and for the leader."""
        plan, outcomes = self.plan, self._choose(results)
        spare = plan.budget / (self._pace() if self.keeps_time else 1) - plan.seconds
        runs: list[PlannedFit] = []
        for candidate in plan.candidates:
            result = results[candidate.name]
            matters = candidate is plan.candidates[0] or outcomes[candidate.name] == "chosen"
            if not (matters and result.learnt and result.trust == "undecided"):
                continue
            wanted = _seeds_to_decide(entries[candidate.name])
            each = sum(run.seconds for run in plan.grid(seeds[:1], [candidate]))
            count = max(min(wanted - len(seeds), int(spare / each)), 0)
            runs += plan.grid(list(range(seeds[-1] + 1, seeds[-1] + 1 + count)), [candidate])
            spare -= count * each
        return runs

    def _judge(self, results: dict[str, CandidateResult]) -> None:
        plan, step = self.plan, "Varying the data and the model's size"
        if not any(candidate.learnt for candidate in results.values()):
            self._diagnose(results, plan.trials, step)
            return
        seeds = self._seeds_in_time()
        later = [c for c in plan.candidates if c.is_expensive]
        grid = plan.grid(seeds, [c for c in plan.candidates if not c.is_expensive])
        grid += [run for run in plan.trials if run.candidate.is_expensive]
        table = self._run(step, grid + plan.hold_outs)
        for name, runs in table[len(grid) :].groupby("variant"):
            add_detection(results[str(name)], runs)
        entries = self._diagnose(results, grid, step)
        for candidate in later:
            results[candidate.name].cannot_win = not self._could_win(results, candidate.name)
            if not results[candidate.name].cannot_win:
                grid = [run for run in grid if run.candidate is not candidate] + plan.grid(seeds, [candidate])
                step = f"Testing {candidate.called}, which could still be the best"
                entries = self._diagnose(results, grid, step)
        if more := self._more_seeds(results, entries, seeds):
            self._diagnose(results, grid + more, "Adding seeds where they may decide a test")

    def _could_win(self, results: dict[str, CandidateResult], name: str) -> bool:
        """Say whether a candidate would be chosen if every test that it has not taken held."""
        verdicts = results[name].verdicts | dict.fromkeys(("data", "size", "promise"), "holds")
        at_best = replace(results[name], verdicts=verdicts, untried=[], cannot_win=False)
        return self._choose(results | {name: at_best})[name] == "chosen"

    def _choose(self, results: dict[str, CandidateResult]) -> dict[str, str]:
        return choose(results, self.data.measure, [candidate.name for candidate in self.supplied])

    def _chosen(self, results: dict[str, CandidateResult]) -> Candidate | None:
        outcomes = self._choose(results)
        return next((c for c in self.plan.candidates if outcomes[c.name] == "chosen"), None)

    def _compare(self) -> tuple[answer.Sections, str | None, dict[str, Any]]:
        data, plan = self.data, self.plan
        self._first_score()
        _say(plan.in_words(self.cores))
        trials = self._run("Training each method at its full size", plan.trials)
        results = {}
        for c in plan.candidates:
            results[c.name] = result_of(c.called, trials[trials["variant"] == c.name], data)
            results[c.name].is_storable = c.is_storable
        self._judge(results)
        kept_back: list[str] = []
        # Only the last fit shows whether a model holds training data, which keeps it out of its checkpoint.
        while (chosen := self._chosen(results)) and not handover.can_predict(
            self._last_fits(chosen)[0][-1]["folder"]
        ):
            results[chosen.name].is_storable = False
            kept_back = kept_back or answer.about_withheld(chosen.called)
        variants = {name: results[name].stored(outcome) for name, outcome in self._choose(results).items()}
        found: dict[str, Any] = {"variants": variants, "trust": results[plan.candidates[0].name].trust}
        if not chosen:
            points = answer.no_model(data, results)
            points["Model"] += kept_back
            return points, None, found

        tested, found["yardstick"] = self._test(chosen)
        variants[chosen.name]["test"], result = tested, results[chosen.name]
        coverage = self._cell.final["conformal_coverage"]
        found["shifts"] = about_shifts(data, result, tested, coverage)
        points = answer.recommendation(data, results, result, tested, found["yardstick"], coverage)
        points["Model"] += kept_back
        runs = self._grid[(self._grid["variant"] == chosen.name) & (self._grid["status"] == "done")]
        largest = runs[runs["size_rank"] == len(chosen.sizes)]
        if ahead := forecast(largest, data.measure, tested["train_size"], result.score_error):
            found["forecast"] = ahead | {"text": in_words(ahead, data.measure, MEASURES[data.measure])}
            points["More data"] = [found["forecast"]["text"]]
        return points, chosen.name, found

    def _last_fits(self, chosen: Candidate) -> tuple[list[Any], list[Any]]:
        """Give the rows of the chosen model's fits, whose last is to be shipped, and of the yardstick's."""
        runs = self.plan.final(chosen)
        rows = self._run("Testing, now that the choice is made", runs + self.plan.yardstick_fits, chosen.name)
        rows["folder"] = [self.folder / "cells" / key for key in rows["cell"]]
        fits, others = rows[: len(runs)].to_dict("records"), rows[len(runs) :].to_dict("records")
        for fit in fits:
            require(fit["status"] == "done", f"The chosen model failed its last fit: {fit['error']}")
        return fits, others

    def _test(self, chosen: Candidate) -> tuple[dict[str, Any], dict[str, Any] | None]:
        """Hand the model over, and give its figures and the yardstick's."""
        plan, positive = self.plan, self.data.positive
        fits, others = self._last_fits(chosen)
        self.notices += [notice for notice in fits[-1]["notices"] if notice not in self.notices]
        folder, shipped = fits[0]["folder"], handover.hand_over(fits[-1]["folder"], self.folder)
        trials = [
            r for r in plan.trials + plan.hold_outs if r.candidate is chosen and r.seed == plan.seeds[0]
        ]
        with warnings.catch_warnings(action="ignore", category=UserNotice):
            final, *tried = (build_data(c.config) for c in self._cells([plan.final(chosen)[0], *trials]))
            tested = handover.figures_on_test(folder, positive) | handover.figures_in_use(folder, final)
            tested["refit"] = handover.about_refit(shipped) if self.data.refit else None
            tested["nearest"] = nearest_neighbour_aurocs(final)
            tested["nearest_in_trials"] = {
                name: auroc for data in tried for name, auroc in nearest_neighbour_aurocs(data).items()
            }
        yardstick = next((run["folder"] for run in others if run["status"] == "done"), None)
        return tested, handover.figures_on_test(yardstick, positive) if yardstick else None

    def _limits(self) -> list[str]:
        data, plan = self.data, self.plan
        said = [
            f"To keep to {self.minutes:g} minutes, {c.called} trains on {plan.full[c.name]:,} of the "
            f"{data.train_size:,} training examples. More --minutes would use more."
            for c in plan.candidates
            if plan.full[c.name] < data.train_size
        ]
        if plan.sizes[-1] < (most := max(plan.full.values())):
            said.append(
                f"The six tests ran on up to {plan.sizes[-1]:,} examples, and the choice on up to {most:,}."
            )
        return said

    def require_room(self, out: str | Path | None, overwrite: bool) -> None:
        """Refuse a folder that holds a check of other data. A check of the same data resumes."""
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
        handover.clear_model(folder)
        with writing(folder):
            ledger_of(folder).remove(*(name for name in FILES["check"] if name != "tensorboard/hparams.yaml"))
        write_yaml(folder / CONFIG, self.settings | data.settings | data.final)
        enough = data.examples >= FEWEST_EXAMPLES
        self.assumptions += self._limits() if enough else []
        for assumption in self.assumptions:
            _say(assumption)
        points, chosen, found = self._compare() if enough else (answer.too_small(data), None, {})
        points["Warning"] = about_leaks(data) + found.get("shifts", [])
        points["Watch for"] = answer.about_data(data) if enough else []
        points = {heading: points[heading] for heading in answer.HEADINGS if points.get(heading)}
        CellStore(folder, runs=run_names(list(self._done.values()))).show_only_these()
        content = {
            "format": FORMAT,
            "answer": " ".join(sentence for sentences in points.values() for sentence in sentences),
            "points": {heading: " ".join(sentences) for heading, sentences in points.items()},
            "trust": "undecided",
            "split": data.split,
            "leaks": data.leaks,
            "shifts": [],
            "forecast": None,
            "recommended": chosen,
            "variants": {},
            "yardstick": None,
            "yardstick_name": data.yardstick,
            **found,
            "data": {key: getattr(data, key) for key in ("name", "examples", "val_size", "digest")},
            "imports": handover.imports_of(folder),
            "measure": data.measure,
            "train_size": max(self.plan.full.values()),
            "coverage": self._cell.final["conformal_coverage"],
            "assumptions": self.assumptions + self.notices,
            "failed": len(self._failures),
        }
        write_json(folder / ANSWER, content)
        return content
