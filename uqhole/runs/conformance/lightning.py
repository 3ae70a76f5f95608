"""What a method must do under a plain Trainer, and through ``fit``."""

import math

import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint

from uqhole.runs.conformance.subject import BATCH_SIZE, EPOCHS, Subject, outputs_of, tensors_of
from uqhole.runs.launch import launch
from uqhole.storage.runs import CHECKPOINT


def check_plain(subject: Subject) -> None:
    (train, test), method = subject.loaders(), subject.new()
    best = ModelCheckpoint(subject.folder / "plain", monitor="val/nll")
    trainer = subject.trainer(callbacks=[best, EarlyStopping("val/nll")], check_val_every_n_epoch=5)
    trainer.fit(method, train, subject.data().val_dataloader() if hasattr(test, "name") else test)
    subject.expect("train/loss" in trainer.callback_metrics, "it logs train/loss")
    (tested,) = trainer.test(method, test, ckpt_path="best", verbose=False, weights_only=True)
    subject.expect(math.isfinite(tested["test/nll"]), "trainer.test gives its metrics")

    loaded = subject.method_class.load_from_checkpoint(
        best.best_model_path, trust=subject.own_code(), **subject.unnamed_options()
    )
    x = subject.test_batch()[0]
    subject.expect_same(
        outputs_of(loaded, x), outputs_of(method, x), "load_from_checkpoint gives the same model"
    )


def check_fit(subject: Subject) -> None:
    if not (settings := subject.settings()):
        return
    folder, fitted = launch("fit", [settings, {"out": subject.folder / "fit"}])
    again = {key: value for key, value in settings.items() if key.startswith("trainer.")}
    again |= {"ckpt_path": folder / CHECKPOINT, "out": subject.folder / "test", "trust": subject.own_code()}
    tested = launch("test", [again])[1]
    first, second = ({key: own[key] for key in ("test/nll", "test/epistemic")} for own in (tested, fitted))
    subject.expect_same(first, second, "a run's checkpoint alone repeats its test")


def _adds_up(subject: Subject) -> bool:
    """Say whether a batch's loss is the mean of its halves', as it is not with dropout or BatchNorm."""
    method, (x, y) = subject.built().double(), subject.test_batch()
    with torch.no_grad():
        whole, *halves = (method.loss(x[a:b].double(), y[a:b]) for a, b in ((0, 20), (0, 10), (10, 20)))
    return torch.allclose(2 * whole, halves[0] + halves[1], rtol=1e-10, atol=0)


def check_accumulation(subject: Subject) -> None:
    parts, whole = subject.built(), subject.built()
    options = {"precision": "64-true", "gradient_clip_val": 1.0, "max_epochs": 3}
    train = subject.loaders(shuffle=False)[0]
    trainer = subject.trainer(accumulate_grad_batches=3, **options)
    trainer.fit(parts, train)
    steps = 3 * math.ceil(len(train) / 3) if parts.capabilities.takes_steps else trainer.current_epoch
    subject.expect(
        trainer.global_step == steps,
        "accumulated batches make one step",
        f"it took {trainer.global_step} steps, not {steps}",
    )
    if parts.capabilities.takes_steps and not parts.batch_plan().members and _adds_up(subject):
        subject.trainer(**options).fit(whole, subject.loaders(3 * BATCH_SIZE, shuffle=False)[0])
        first, second = ({name: p.detach() for name, p in own.named_parameters()} for own in (parts, whole))
        subject.expect_same(first, second, "accumulated batches equal one large batch", 1e-6)


def check_resuming(subject: Subject) -> None:
    whole, resumed = subject.built(), subject.new()
    every = ModelCheckpoint(subject.folder / "resume", "{epoch}", save_top_k=-1)
    subject.trainer(callbacks=[every]).fit(whole, subject.loaders()[0])
    midway = subject.folder / "resume" / f"epoch={EPOCHS // 2 if whole.capabilities.takes_steps else 0}.ckpt"
    subject.trainer().fit(resumed, subject.loaders()[0], ckpt_path=midway, weights_only=True)
    x = subject.test_batch()[0]
    first, second = (tensors_of(own) | outputs_of(own, x) for own in (resumed, whole))
    subject.expect_same(first, second, "a resumed run ends as an unbroken one does")
