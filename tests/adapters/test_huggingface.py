import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import uqhole
from uqhole import UserError

transformers = pytest.importorskip("transformers")

SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
TOKENS = {"vocab_size": 50, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
NAMES = {0: "sport", 1: "art", 2: "money"}


def mend(*given, **options):
    return uqhole.mend(*given, inducing=20, samples=10, **options)


def network_of(kind, head="AutoModelForSequenceClassification", **options):
    torch.manual_seed(0)
    own = (
        {"d_ff": 16, "d_kv": 8, "num_decoder_layers": 1, "decoder_start_token_id": 0} if kind == "t5" else {}
    )
    config = transformers.AutoConfig.for_model(
        kind, **SIZES, **TOKENS, initializer_range=0.5, **own, **options
    )
    return getattr(transformers, head).from_config(config).eval()


def texts(count=60):
    """Token ids that end in 2, and are padded to 12."""
    torch.manual_seed(1)
    lengths = torch.randint(4, 12, (count, 1))
    mask = (torch.arange(12) < lengths).long()
    return {
        "input_ids": (torch.randint(3, 50, (count, 12)) * mask).scatter(1, lengths - 1, 2),
        "attention_mask": mask,
    }


@pytest.mark.parametrize("kind", ["gpt2", "t5"])
def test_a_text_is_the_same_alone_and_padded(kind):
    network, x = network_of(kind), texts()
    model = uqhole.load(mend(network, x).save("model"), trained=network)
    padded = model.predict(x)
    assert padded["prediction"].tolist() == network(**x).logits.argmax(1).tolist()
    alone = [model.predict({"input_ids": ids[ids != 0][None]}) for ids in x["input_ids"][:5]]
    pd.testing.assert_frame_equal(pd.concat(alone, ignore_index=True), padded[:5], rtol=1e-2)


def test_a_decoders_features_are_its_last_tokens_and_a_named_modules_are_a_masked_mean():
    network, x = network_of("llama"), texts()
    states, mask = network.model(**x).last_hidden_state, x["attention_mask"]
    expected = {
        None: states[torch.arange(60), mask.sum(1) - 1],
        "model.norm": (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True),
    }
    for features, own in expected.items():
        [chunk] = mend(network, x, features=features).adapter.read(x)[1]
        torch.testing.assert_close(chunk.x.features, own)


def test_classes_have_the_configs_names_and_labels_may_be_names_or_indices():
    network, x = network_of("bert", id2label=NAMES), texts()
    indices = network(**x).logits.argmax(1)
    names = [NAMES[index] for index in indices.tolist()]
    for model in (
        mend(network, x, names),
        mend(network, x, indices),
        mend(network, [x | {"labels": indices}]),
    ):
        assert model.predict(x)["prediction"].tolist() == names
    model = uqhole.load(model.save("model"), trained=network)
    assert model.evaluate(x, indices)["test/accuracy"] == model.evaluate(x, names)["test/accuracy"] == 1


@pytest.mark.parametrize("problem", ["multi_label_classification", "regression"])
def test_the_problem_type_says_what_the_outputs_are(problem):
    network, x = network_of("bert", id2label=NAMES, problem_type=problem), texts()
    found = mend(network, x).predict(x)[[f"prediction_{name}" for name in NAMES.values()]]
    own = network(**x).logits.detach()
    np.testing.assert_allclose(found, own if problem == "regression" else own > 0, atol=1e-5)


def test_a_text_pipeline_takes_texts_and_answers_as_it_does():
    words = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]", *"abcdefghijklmnopqrstuvwxyz"]
    tokenizer = transformers.BertTokenizer({word: index for index, word in enumerate(words)})
    pipeline = transformers.pipeline(
        "text-classification", network_of("bert", id2label=NAMES), tokenizer=tokenizer, device="cpu"
    )
    random = np.random.default_rng(0)
    x = [" ".join(random.choice(words[5:], 4 + n % 5)) for n in range(100)]
    y = [answer["label"] for answer in pipeline(x)]
    model = uqhole.load(mend(pipeline, x[:70], y[:70], val=(x[70:], y[70:])).save("model"), trained=pipeline)
    assert len(set(y)) > 1 and model.predict(pd.Series(x))["prediction"].tolist() == y
    assert model.predict(x[0])["prediction"].tolist() == y[:1]
    with pytest.raises(UserError, match="training rows"):
        mend(pipeline, x[:70], y[:70], val=(x[20:50], y[20:50]))


def test_an_image_pipeline_takes_images():
    network = network_of("vit", "AutoModelForImageClassification", image_size=8, patch_size=4)
    processor = transformers.ViTImageProcessor(size={"height": 8, "width": 8})
    pipeline = transformers.pipeline("image-classification", network, image_processor=processor, device="cpu")
    x = [
        Image.fromarray(pixels)
        for pixels in np.random.default_rng(0).integers(0, 255, (30, 9, 9, 3), np.uint8)
    ]
    assert mend(pipeline, x).predict(x)["prediction"].tolist() == [found[0]["label"] for found in pipeline(x)]


@pytest.mark.parametrize(
    ("kind", "head", "cause"),
    [
        ("t5", "AutoModelForSeq2SeqLM", "generates text"),
        ("gpt2", "AutoModelForCausalLM", "generates text"),
        ("bert", "AutoModel", "has no head"),
        ("t5", "AutoModel", "has no head"),
    ],
)
def test_a_model_that_predicts_no_class_or_quantity_is_refused_for_that(kind, head, cause):
    with pytest.raises(UserError, match=cause):
        mend(network_of(kind, head), texts())
