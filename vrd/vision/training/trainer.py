"""The training loop, shared by all networks."""

import logging
import math
import random
import time
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from tqdm import trange

from vrd.errors import VrdError
from vrd.vision.datasets.classes import COCO_CLASSES
from vrd.vision.detection.everyday_classes import read_classes
from vrd.vision.images.photos import open_photo
from vrd.vision.model.batch import Example, RegionReader
from vrd.vision.model.recipe import DEFAULT_NETWORK, Recipe
from vrd.vision.model.relation_model import RelationModel
from vrd.vision.model.serialization import save_model
from vrd.vision.training.augmentation import Augmentation
from vrd.vision.training.calibration import fit_bonus, fit_temperature
from vrd.vision.training.checkpoint import CHECKPOINT_FILE, TrainingState, read_history
from vrd.vision.training.detected_objects import CachedDetection, build_detected_examples
from vrd.vision.training.distributed import SINGLE_PROCESS, ProcessGroup
from vrd.vision.training.fine_tuning import Rehearsal
from vrd.vision.training.history import FINAL, SELECTION, History, get_best_row, get_stage_rows, write_metrics
from vrd.vision.training.plots import plot_curves, plot_predicates
from vrd.vision.training.score_calibration import build_calibrated_model
from vrd.vision.training.training_data import TrainingData
from vrd.vision.training.validation import KEPT_FRACTION_KEY, SELECTION_METRIC, Validator

LossFunction = Callable[[Sequence[Example], random.Random], Tensor]

DIVERGENCE_MESSAGE = "the {quantity} became NaN or infinite in epoch {epoch}; lower the setting learning_rate"

log = logging.getLogger(__name__)


def fit_model(
    model: RelationModel,
    data: TrainingData,
    directory: Path,
    cache_directory: Path,
    process_group: ProcessGroup = SINGLE_PROCESS,
) -> None:
    """Train into `directory`, resuming from its checkpoint if it has one, and keep the epoch that is best on `val`.

    With unseen predicates, a selection run on `data.build_selection_data()` first selects the epoch and the bonus.
    """
    recipe = data.recipe
    directory.mkdir(parents=True, exist_ok=True)
    history = read_history(directory)
    kept_fraction = 1.0 if recipe.seen_accuracy_kept == "auto" else recipe.seen_accuracy_kept
    selected_epoch = None
    if selection_data := data.build_selection_data():
        if len(history) < recipe.epochs:
            held_out_count = len(data.predicates) - len(selection_data.predicates)
            log.info("Selection run: holding out %d of the %d seen predicates", held_out_count, len(data.predicates))
            selection_model = selection_data.create_model(model.card.name)
            selector = _Trainer(selection_model, selection_data, cache_directory, process_group, SELECTION)
            history = selector.run_epochs(data.run_id, directory, history)
        best_row = get_best_row(history, SELECTION, SELECTION_METRIC) if process_group.is_main else {"epoch": 0}
        selected_epoch = process_group.broadcast_int(best_row["epoch"])
        kept_fraction = best_row.get(KEPT_FRACTION_KEY, kept_fraction)
        if process_group.is_main:
            message = "Selected epoch %d and %s = %.2f; training on all seen predicates"
            log.info(message, selected_epoch, KEPT_FRACTION_KEY, kept_fraction)
    trainer = _Trainer(model, data, cache_directory, process_group, FINAL)
    validator, read_regions = trainer.validator, trainer.read_regions
    if not validator.calibration_examples:
        log.warning("%s has no val relations: keeping the last epoch, and fitting no calibration", data.dataset.name)
        selected_epoch = recipe.epochs
    history = trainer.run_epochs(data.run_id, directory, history, selected_epoch)
    if not process_group.is_main:
        return

    write_metrics(history, directory)  # A run may have been killed just after its last checkpoint.
    model.network.half().float()  # Round to float16, the precision of the saved weights.
    # Rehearsal preserves the scale of the base model's logits, and a new dataset says nothing about its predicates.
    if not data.base:
        fit_temperature(model, validator.calibration_examples, read_regions)
    if recipe.seen_predicates:
        fit_bonus(model, validator.calibration_examples, read_regions, [kept_fraction])
    if validator.calibration_examples:
        plot_curves(get_stage_rows(history, FINAL), validator.metric, directory / "curves.png")
        plot_predicates(validator.score_first_dataset(read_regions), directory / "predicates.png")
    if not Path(recipe.vectors).is_file():
        # Precompute the embeddings of detectors' labels, so that prediction need not load the text encoder.
        model.vectors([*read_classes(), *COCO_CLASSES.values()])
    save_model(build_calibrated_model(model, data, validator, trainer.detection), directory)
    (directory / CHECKPOINT_FILE).unlink()


class _Trainer:
    """Runs the epochs of one `stage`. Both stages append to one history, and write one checkpoint."""

    def __init__(
        self, model: RelationModel, data: TrainingData, cache_directory: Path, process_group: ProcessGroup, stage: str
    ) -> None:
        self.model, self.data, self.process_group, self.stage = model, data, process_group, stage
        self.validator, self.detection = Validator(model, data, stage), CachedDetection(model, cache_directory)
        if data.recipe.finetune:
            self.read_regions = model.build_photo_reader(lambda item: open_photo(Path(str(item.photo)), reduced=True))
            return
        if process_group.size > 1:
            shard = process_group.get_shard(range(len(data.examples)))
            model.build_cache_reader(cache_directory, (), (data.examples[index] for index in shard))
            process_group.wait_for_ranks()
        if data.recipe.network == DEFAULT_NETWORK and self.detection.is_available:
            data.examples.detected = build_detected_examples(data.examples, model.card.datasets[0], self.detection)
        examples = chain(data.examples, self.validator.iterate_examples())
        self.read_regions = model.build_cache_reader(cache_directory, examples)

    def run_epochs(self, run_id: str, directory: Path, history: History, selected_epoch: int | None = None) -> History:
        """Continue from `history`, and load the weights of `selected_epoch`, or else of the best epoch on `val`."""
        model, data, recipe, process_group = self.model, self.data, self.data.recipe, self.process_group
        start_epoch, epoch_count = len(get_stage_rows(history, self.stage)), selected_epoch or recipe.epochs
        if not start_epoch and not data.base:
            torch.manual_seed(recipe.seed)
            model.network.pretrain_on_text(model.card.predicates)
        modules, optimizer = _build_optimizer(model)
        state = TrainingState(run_id, modules, optimizer, model.vectors, list(history))
        if start_epoch:
            state.load_checkpoint(directory)
            log.info("Resuming after epoch %d", start_epoch)
        process_group.broadcast_weights(modules)
        compute_loss = _build_loss_function(model, data, self.read_regions)
        for epoch in range(start_epoch, epoch_count):
            started = time.perf_counter()
            loss = _run_epoch(model, data.examples, compute_loss, optimizer, process_group, epoch)
            if not process_group.is_main:
                continue
            metrics, metric = self.validator.compute_metrics(self.read_regions), self.validator.metric
            row = {"stage": self.stage, "epoch": epoch + 1, "loss": round(loss, 4)} | metrics
            state.history.append(row)
            if selected_epoch or get_best_row(state.history, self.stage, metric) is row:
                state.best_weights = {key: tensor.clone() for key, tensor in modules.state_dict().items()}
            state.save_checkpoint(directory)
            write_metrics(state.history, directory)
            accuracy = f", {metric} {metrics[metric]:.1f}" if metrics else ""
            seconds = time.perf_counter() - started
            log.info("Epoch %d/%d: loss %.3f%s, %.1f s", epoch + 1, epoch_count, loss, accuracy, seconds)
        if process_group.is_main:
            modules.load_state_dict(state.best_weights)
        return state.history


def compute_learning_rate_factor(recipe: Recipe, epochs_done: float) -> float:
    """`step` divides by 10 after three fifths of the epochs; `cosine` warms up over the first twentieth."""
    progress = epochs_done / recipe.epochs
    if recipe.schedule == "step":
        return 1.0 if math.floor(epochs_done) < 0.6 * recipe.epochs else 0.1
    return min(1.0, 0.1 + 18 * progress) * (1 + math.cos(math.pi * progress)) / 2


def _build_optimizer(model: RelationModel) -> tuple[nn.Module, Optimizer]:
    """The trainable modules, and an AdamW optimizer over them."""
    recipe = model.recipe
    parts: list[tuple[nn.Module, float]] = [(model.network, recipe.learning_rate)]
    if recipe.finetune and recipe.pixels:
        model.feature_extractor.backbone.unfreeze_layers(recipe.frozen_layers)
        parts.append((model.feature_extractor.backbone, recipe.backbone_learning_rate))
    groups = [{"params": list(part.parameters()), "lr": rate, "initial_lr": rate} for part, rate in parts]
    optimizer = torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)
    return nn.ModuleList(part for part, _ in parts), optimizer


def _build_loss_function(model: RelationModel, data: TrainingData, read_regions: RegionReader) -> LossFunction:
    predicates, labels = model.encode_predicates(data.predicates), model.encode_labels(model.card.labels)
    augment = Augmentation(model, data.examples, data.predicates)
    rehearsal = Rehearsal(model, data.base) if data.base else None

    def compute_batch_loss(examples: Sequence[Example], rng: random.Random) -> Tensor:
        batch = augment(examples, read_regions, rng)
        loss = model.network.compute_loss(batch, predicates, labels)
        return loss + rehearsal.compute_loss(batch, predicates, rng) if rehearsal and loss.isfinite() else loss

    return compute_batch_loss


def _run_epoch(
    model: RelationModel,
    examples: Sequence[Example],
    compute_loss: LossFunction,
    optimizer: Optimizer,
    process_group: ProcessGroup,
    epoch: int,
) -> float:
    recipe = model.recipe
    # Seeded by epoch, so that a resumed run equals an uninterrupted one.
    order = random.Random(f"{recipe.seed}/{epoch}").sample(range(len(examples)), len(examples))
    rng = random.Random(f"{recipe.seed}/{epoch}/{process_group.rank}")
    torch.manual_seed(rng.getrandbits(63))
    batch_size = min(recipe.photos_per_batch, math.ceil(len(examples) / 16))  # About 16 steps per epoch, or more.
    losses = []
    model.network.train()
    disable_progress = None if process_group.is_main else True
    for start in trange(0, len(order), batch_size, desc=f"Epoch {epoch + 1}", leave=False, disable=disable_progress):
        for group in optimizer.param_groups:
            group["lr"] = group["initial_lr"] * compute_learning_rate_factor(recipe, epoch + start / len(order))
        indices = process_group.get_shard(order[start : start + batch_size]) or [order[start]]
        loss = compute_loss([examples[index] for index in indices], rng)
        if not loss.isfinite():
            raise VrdError(DIVERGENCE_MESSAGE.format(quantity="loss", epoch=epoch + 1))
        optimizer.zero_grad()
        loss.backward()
        process_group.average_gradients(optimizer)
        optimizer.step()
        losses.append(loss.item())
    # No loss was computed after the last step, and saved float16 weights overflow above 65,504.
    if not all(weight.half().isfinite().all() for weight in model.network.parameters()):
        raise VrdError(DIVERGENCE_MESSAGE.format(quantity="weights", epoch=epoch + 1))
    model.network.eval()
    return sum(losses) / len(losses)
