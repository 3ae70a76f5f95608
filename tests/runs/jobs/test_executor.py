import multiprocessing
import os

import torch

from uqhole.runs.jobs import workers
from uqhole.runs.jobs.executor import Job, Workers, complete


def where(_):
    return os.getpid(), torch.get_num_threads(), os.environ.get("CUDA_VISIBLE_DEVICES")


class Memory(dict):
    folder, unit = "memory", "jobs"
    has, put = dict.__contains__, dict.__setitem__


def run(costs, count, **done):
    done = Memory(done)
    jobs = {name: Job(name, None, cost, on_gpu=True) for name, cost in costs.items()}
    assert complete(where, jobs, done, Workers(count)) == {}
    return done


def test_long_jobs_start_first_in_a_worker_that_lives_on():
    done = run({"short": 1, "long": 9, "middling": 5}, count=1)
    assert list(done) == ["long", "middling", "short"]
    assert len(set(done.values())) == 1


def test_what_is_stored_is_not_run_again():
    done = run({"old": 1, "new": 1}, count=1, old="kept")
    assert done["old"] == "kept" and done["new"][0] != os.getpid()


def test_workers_share_the_cores_and_the_gpus(monkeypatch):
    monkeypatch.setattr(workers, "available_cores", lambda: 5)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 5)
    for module in ("workers", "executor"):
        monkeypatch.setattr(f"uqhole.runs.jobs.{module}.visible_gpus", lambda: ["3", "7"])
    done = run(dict.fromkeys("abcd", 1), count=None)
    assert sorted(place[1:] for place in set(done.values())) == [(1, "3"), (1, "3"), (1, "7"), (1, "7")]


def test_jobs_for_the_cpu_are_not_held_to_a_gpus_few_workers(monkeypatch):
    pools = []
    monkeypatch.setattr("uqhole.runs.jobs.executor.visible_gpus", lambda: ["0"])
    monkeypatch.setattr(
        "uqhole.runs.jobs.executor.run_locally",
        lambda _, jobs, *how: pools.append((list(jobs), how[1])) or (),
    )
    complete(
        where,
        {name: Job(name, None, 1, on_gpu=name == "yours") for name in ("a", "yours", "b")},
        Memory(),
        Workers(),
    )
    assert pools == [(["yours"], True), (["a", "b"], False)]


def test_workers_are_spawned_on_macos_and_spawned_ones_work(monkeypatch):
    with monkeypatch.context() as apple:
        apple.setattr("sys.platform", "darwin")
        assert workers.start_method() == "spawn"
    monkeypatch.setattr(workers, "_CONTEXT", multiprocessing.get_context("spawn"))
    assert dict(workers.run_locally(abs, {"a": -2}, on_gpu=False, need_main=False)) == {"a": 2}


def doubled(number):
    return 2 / (1 / number), "alone"


def all_doubled(numbers):
    return [(doubled(number)[0], len(numbers)) for number in numbers]


def test_a_group_runs_as_one_job_unless_that_fails_or_leaves_a_worker_idle():
    def outcome(numbers, workers):
        jobs = {f"{group}{n}": Job("", n, 1, group=group) for group, own in numbers.items() for n in own}
        failures = complete(doubled, jobs, done := Memory(), Workers(workers), all_doubled)
        return dict(done), set(failures)

    assert outcome({"a": [1, 2], "b": [0, 4]}, 1) == (
        {"a1": (2, 2), "a2": (4, 2), "b4": (8, "alone")},
        {"b0"},
    )
    assert outcome({"a": [1, 2, 4]}, 2) == ({"a1": (2, 2), "a2": (4, 2), "a4": (8, "alone")}, set())
