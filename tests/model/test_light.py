import subprocess
import sys

import pandas as pd

import uqhole

SERVING = """
import sys
import pandas as pd, uqhole
from sklearn.linear_model import LogisticRegression

rows = pd.read_csv("rows.csv")
x, y = rows[["a", "b"]], rows["target"]
uqhole.mend(LogisticRegression().fit(x[:60], y[:60]), x[:60], y[:60], val=(x[60:], y[60:])).save("mended")
for folder in ("mended", "process"):
    assert len(uqhole.load(folder).predict(x)) == 100
import torch
network = torch.nn.Linear(2, 2)
uqhole.load(uqhole.mend(network, x, task="classification").save("network"), trained=network).predict(x)
assert not {"lightning", "torchvision", "matplotlib"} & set(sys.modules)
for folder in ("mended", "process"):
    assert len(uqhole.predict(folder, "rows.csv").scores) == 100
assert "lightning" not in sys.modules
"""


def test_a_mended_model_and_a_gaussian_process_are_served_with_no_lightning():
    rows = pd.DataFrame(
        {"a": [n * 37 % 101 / 7 for n in range(100)], "b": [n * n % 97 / 3 for n in range(100)]}
    )
    rows.assign(target=rows["a"] > 7).to_csv("rows.csv", index=False)
    uqhole.fit({"model": "GaussianProcess", "data.dataset": "rows.csv"}, out="process")
    subprocess.run([sys.executable, "-c", SERVING], check=True)
