import multiprocessing
import resource
import signal
from pathlib import Path

import pandas as pd
import pytest
import torch

from uqhole import UserError
from uqhole.storage.checkpoints import write_tensors
from uqhole.storage.files import read_csv, read_json, replacing, write_csv, write_json


def test_a_failed_write_leaves_the_old_file_and_no_other():
    write_json(Path("a.json"), {"x": float("nan")})
    with pytest.raises(KeyboardInterrupt), replacing(Path("a.json")) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert read_json(Path("a.json")) == {"format": 3, "x": None}
    assert list(Path().iterdir()) == [Path("a.json")]


def test_names_are_never_formulas_and_come_back_as_they_were():
    names = ["=1+1", "@sum", "-x", "+y", "'quoted", "NA", "007", "plain"]
    write_csv(Path("t.csv"), pd.DataFrame({"name": names, "number": -1.5}))
    assert not any(line[0] in "=@+-" for line in Path("t.csv").read_text().splitlines())
    assert read_csv(Path("t.csv"), ["name"]).to_dict("list") == {"name": names, "number": [-1.5] * 8}


def test_the_next_write_clears_a_killed_writers_scratch_and_spares_a_live_ones():
    path = Path("a[1].json")
    Path(".backup.a[1].json").touch()
    context = multiprocessing.get_context("fork")
    begun = context.Event()

    def write_for_ever():
        with replacing(path) as scratch:
            scratch.write_text("half")
            begun.set()
            signal.pause()

    (writer := context.Process(target=write_for_ever, daemon=True)).start()
    assert begun.wait(60)
    write_json(path, {})
    assert Path(f".{writer.pid}.{path}").read_text() == "half"
    writer.kill()
    writer.join()
    write_json(path, {})
    assert set(Path().iterdir()) == {path, Path(".backup.a[1].json")}


@pytest.mark.parametrize("room", [10, 5_000, 50_000])
def test_tensors_that_do_not_fit_on_the_disk_get_one_message_and_leave_the_old_file(room):
    write_tensors(path := Path("a.pt"), torch.ones(3))
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(UserError, match=r"a\.pt cannot be written: File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
        try:
            write_tensors(path, [torch.ones(100), torch.ones(100_000)])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert torch.load(path).tolist() == [1, 1, 1] and list(Path().iterdir()) == [path]
