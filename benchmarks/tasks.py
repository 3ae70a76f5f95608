"""Prints the figures for text and for several targets: python -m benchmarks.tasks

It reads the tables under $UQHOLE_DATA. Finished runs in --out are not done again.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.pipeline import make_pipeline

import uqhole
from benchmarks.check import TABLES, at_random, boosting
from benchmarks.cures import fitted
from benchmarks.measure import row, table

CLINC = {part: TABLES / f"text/clinc150_{part}.csv" for part in ("train", "test", "oos_test")}
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TARGETS = {"energy": 2, "sarcos": 7, "emotions": 6}


def auroc(familiar, strange) -> float:
    return roc_auc_score([0] * len(familiar) + [1] * len(strange), np.r_[familiar, strange])


def checked(folder: Path, *arguments, **options) -> uqhole.Model:
    if not (folder / "answer.json").exists():
        print(uqhole.check(*arguments, **options, out=folder).answer)
    return uqhole.load(folder)


def clinc(out: Path) -> None:
    train, test, odd = map(pd.read_csv, CLINC.values())
    model = checked(out / "clinc", CLINC["train"], "intent", ood=CLINC["oos_test"])
    found = model.evaluate(test, "intent", ood={"odd": odd[["text"]]})
    table("CLINC150's test file", "Accuracy", "AUROC")
    row(
        f"`check`: {type(model.method).__name__}",
        f"{found['test/accuracy']:.3f}",
        f"{found['ood/odd/auroc']:.3f}",
    )
    share = model.method.description.size / len(train)
    for name, rows in {"as many rows": train.sample(frac=share, random_state=0), "all rows": train}.items():
        simple = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(C=20, max_iter=300))
        simple.fit(rows["text"], rows["intent"])
        doubts = (-simple.predict_proba(part["text"]).max(1) for part in (test, odd))
        accuracy = simple.score(test["text"], test["intent"])
        row(f"TF-IDF and logistic regression, on {name}", f"{accuracy:.3f}", f"{auroc(*doubts):.3f}")


def encoder(out: Path) -> None:
    files = {"data.dataset": CLINC["train"], "data.test": CLINC["test"], "data.ood": [CLINC["oos_test"]]}
    options = {"model": "GaussianProcess", "data.target": "intent", "data.text_encoder": ENCODER}
    found = fitted(out / "encoder", files | options)
    row(
        "`GaussianProcess` on MiniLM",
        *(f"{found[key]:.3f}" for key in ("test/accuracy", "ood/clinc150_oos_test/auroc")),
    )


def sentiment(out: Path) -> None:
    """On Banking77's sentences, with the model's own predictions for labels."""
    from transformers import AutoModelForSequenceClassification, AutoTokenizer, DataCollatorWithPadding

    tokenizer = AutoTokenizer.from_pretrained(SENTIMENT)
    network = AutoModelForSequenceClassification.from_pretrained(SENTIMENT)
    texts = (
        pd.read_csv(TABLES / "text/banking77_train.csv")["text"]
        .drop_duplicates()
        .sample(1800, random_state=0)
    )
    encoded, random = [tokenizer(text) for text in texts], np.random.default_rng(0)
    gibberish = [
        {**own, "input_ids": [101, *random.integers(2000, 30_000, len(own["input_ids"]) - 2).tolist(), 102]}
        for own in encoded[1500:]
    ]
    train, new, odd = (
        torch.utils.data.DataLoader(part, 32, collate_fn=DataCollatorWithPadding(tokenizer))
        for part in (encoded[:1500], encoded[1500:], gibberish)
    )
    model = uqhole.mend(network, train)
    found = [model.predict(part) for part in (new, odd)]
    with torch.no_grad():
        own = [torch.cat([network(**batch).logits for batch in part]).softmax(1) for part in (new, odd)]
    changed = sum(
        ours != model.classes[theirs]
        for ours, theirs in zip(found[0]["prediction"], own[0].argmax(1), strict=True)
    )
    print(
        f"\nMending DistilBERT changes {changed} predictions. It finds random tokens with an AUROC of "
        f"{auroc(*(part['epistemic'] for part in found)):.3f}; the top probability has "
        f"{auroc(*(-part.amax(1) for part in own)):.3f}."
    )


def targets(out: Path) -> None:
    lines = []
    for name, count in TARGETS.items():
        seen, new = at_random(pd.read_csv(TABLES / f"targets/{name}.csv"), 4000)
        names, regresses = list(seen.columns[-count:]), name != "emotions"
        model = checked(out / name, seen, names)
        found, score = (
            model.predict(new),
            r2_score if regresses else lambda truth, said: np.mean(truth == said),
        )
        ours = np.mean([score(new[own], found[f"prediction_{own}"]) for own in names])
        alone = {own: [part.drop(columns=set(names) - {own}) for part in (seen, new)] for own in names}
        simple = np.mean([score(new[own], boosting(*alone[own], own, regresses)) for own in names])
        covered = [
            new[own].between(found[f"lower_{own}"], found[f"upper_{own}"]).mean() for own in names * regresses
        ]
        span = f"{min(covered):.0%} to {max(covered):.0%}" if covered else ""
        lines.append([name, type(model.method).__name__, f"{ours:.3f}", f"{simple:.3f}", span])
    table("Table", "Model", "R² or accuracy", "Boosting, one model a target", "Each quantity's coverage")
    for line in lines:
        row(*line)


def main() -> None:
    parts = {part.__name__: part for part in (clinc, encoder, sentiment, targets)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tasks", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("logs/tasks"))
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.only:
        parts[name](options.out)


if __name__ == "__main__":
    main()
