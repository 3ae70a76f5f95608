"""A mended named-entity tagger, on web text against posts with rare entities."""

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

import uqhole
from uqhole.model.maps import maps_of

MODEL = "dslim/bert-base-NER"
TRAINING, HELD_OUT, TESTED, BATCH = 300, 150, 400, 10


def _sentences(path, column):
    blocks = path.read_text(encoding="utf-8").replace("\n\t\n", "\n\n").split("\n\n")
    rows = ([line.split("\t") for line in block.splitlines() if "\t" in line] for block in blocks)
    return [[(row[column], row[column + 1]) for row in block] for block in rows if block]


def _batches(sentences, tokenizer, tags):
    """Batch sentences of like length. A word's first token has its label, and the others have −100."""
    sentences, found = sorted(sentences, key=len), []
    for start in range(0, len(sentences), BATCH):
        some = sentences[start : start + BATCH]
        words = [[word for word, _ in sentence] for sentence in some]
        batch = tokenizer(words, is_split_into_words=True, padding=True, truncation=True, return_tensors="pt")
        labels = torch.full_like(batch["input_ids"], -100)
        for row, sentence in enumerate(some):
            ids = batch.word_ids(row)
            for place, word in enumerate(ids):
                if word is not None and word != ids[place - 1]:
                    labels[row, place] = tags.get(sentence[word][1], -100)
        found.append(dict(batch) | {"labels": labels})
    return found


def _in_one_pass(model, batch):
    """Give what ``maps`` and ``predict`` would, for the cost of one."""

    def maps(part, sampled):
        each = list(maps_of(model, part.chunk, sampled))
        return {f"map {name}": torch.stack([own[name] for own in each]) for name in each[0]}

    rows = model.scored(batch, further=maps).scores
    return {name[4:]: values for name, values in rows.items() if name.startswith("map ")}, rows


def measure(data, seed):
    from transformers import AutoModelForTokenClassification, AutoTokenizer

    network, tokenizer = (
        AutoModelForTokenClassification.from_pretrained(MODEL),
        AutoTokenizer.from_pretrained(MODEL),
    )
    random = np.random.default_rng(seed)

    def drawn(name, column, *counts):
        sentences = list(dict.fromkeys(map(tuple, _sentences(data / "tokens" / name, column))))
        parts = np.split(random.permutation(len(sentences)), np.cumsum(counts))[:-1]
        return [_batches([sentences[k] for k in part], tokenizer, network.config.label2id) for part in parts]

    train, val = drawn("uner_ewt/en_ewt-ud-dev.iob2", 1, TRAINING, HELD_OUT)
    (test,), (shifted,) = (
        drawn("uner_ewt/en_ewt-ud-test.iob2", 1, TESTED),
        drawn("wnut17/test.conll", 0, TESTED),
    )
    model = uqhole.mend(network, train, val=val, seed=seed)
    tokens, texts = {"wrong": [], "top": [], "epistemic": [], "total": []}, {"novelty": [], "top": []}
    quality, right = [], []
    for number, batch in enumerate(test + shifted):
        maps, rows = _in_one_pass(model, batch)
        doubt, known = 1 - maps["probabilities"].double().amax(-1), batch["labels"] >= 0
        real = maps["prediction"] >= 0  # without the marks at either end, which only add noise
        texts["top"] += ((doubt * real).sum(1) / real.sum(1)).tolist()
        texts["novelty"] += rows["novelty"].tolist()
        if number < len(test):
            wrong = maps["prediction"] != batch["labels"]
            own = wrong, doubt, maps["epistemic"], maps["epistemic"] + maps["aleatoric"]
            for name, values in zip(tokens, own, strict=True):
                tokens[name] += values[known].tolist()
            quality += rows["quality"].tolist()
            right += (1 - (wrong & known).sum(1) / known.sum(1)).tolist()
    is_shifted, wrong = np.arange(2 * TESTED) >= TESTED, tokens.pop("wrong")
    found = {f"wrong tokens by {name}": roc_auc_score(wrong, values) for name, values in tokens.items()}
    found |= {f"shift by {name}": roc_auc_score(is_shifted, values) for name, values in texts.items()}
    return found | {"quality": float(np.mean(quality)), "share right": float(np.nanmean(right))}
