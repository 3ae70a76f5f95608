"""All that any test's workers use. The process that they are forked from imports this once."""

import importlib

for module in (
    *(
        "uqhole.studies.check.trials",
        "uqhole.studies.bo.run",
        "uqhole.studies.bo.surrogates.gp",
        "uqhole.cli.run",
        "uqhole.api",
    ),
    *("uqhole.runs.conformance", "uqhole.runs.configured", "uqhole.methods.estimator", "uqhole.plots.curves"),
    *("skops.io", "sklearn.impute", "sklearn.datasets", "torch.utils.tensorboard", "tests.quick_trainers"),
):
    importlib.import_module(module)
