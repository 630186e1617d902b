"""The training loop."""

import math
import signal
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from tqdm import tqdm

from qa.backend import PADDING, has_gpu
from qa.config import Config, Runtime, changed
from qa.devices import gpu_is_present
from qa.history import best_record
from qa.models.building import ModelClass, check_class, subclass_name
from qa.preprocess.errors import InputError
from qa.preprocess.files import PathLike, text_hash
from qa.preprocess.sources import Sources
from qa.training.events import EventLog
from qa.training.feeding import Sharder, Step
from qa.training.finishing import predict_dev, save_graphs
from qa.training.inputs import Inputs, load_inputs
from qa.training.interruption import Interrupted, deferred_signals
from qa.training.run_folder import EVENTS, Best, Progress, RunFolder
from qa.training.starting import is_whole, starting_weights
from qa.training.step import Stepper, make_stepper
from qa.training.validation import Validator

_LOGGED_STEPS = 20  # TensorBoard gets the mean loss of this many


def train(
    config: Config,
    run_dir: PathLike,
    *,
    runtime: Runtime | None = None,
    model: ModelClass | None = None,
    **sources: Any,
) -> dict[str, Any]:
    """Train in `run_dir`, or resume there, and return the best model's record from metrics.jsonl, with any dev score.

    `model` is a subclass of BiDAF or ResidualReader. `sources` are train_file (one or several), validation_file,
    dev_file, init_from, data_dir and cache_dir. On workers other than the chief, the record is empty.
    """
    started = time.monotonic()
    runtime, folder = changed(runtime or Runtime()), RunFolder(Path(run_dir).expanduser())
    inputs = load_inputs(changed(config), Sources(**sources), folder.description(), subclass_name(model))
    config = inputs.description.settings
    stepper = make_stepper(config, inputs.vectors.width, runtime, model)
    if inputs.start:
        check_class(inputs.start, model)
    if (inputs.start or config.rereader) and not folder.has_checkpoint():
        stepper.state.start_from(starting_weights(config, inputs.vectors, inputs.start, stepper.state.model_arrays()))
    record: dict[str, Any] = {}
    with ExitStack() as stack:
        if stepper.is_chief:
            stack.enter_context(folder.locked())
            folder.claim(inputs.description, inputs.vectors, inputs.plan.left_out)
            print(inputs.summary(), _set_up(stepper), sep="\n", file=sys.stderr)
        settings = msgspec.structs.asdict(config) | {"vectors": ""}  # their file may lie elsewhere on each worker
        if not stepper.agree(text_hash(str((settings, inputs.description.inputs))) >> 1):
            raise InputError("The workers were given different settings or data")
        history = _Training(inputs, stepper, folder, runtime, model, started).run().history
        if stepper.is_chief:
            record = best_record(history)
            if not record["step"]:
                print("No epoch beat the starting model on validation, so that model is kept.", file=sys.stderr)
            exported = save_graphs(folder.path, inputs.validation, model)
            record = record | predict_dev(folder.path, inputs.dev, exported, runtime, model)
        stepper.agree(0)  # a worker that left early would bring the chief down
    return record


def _set_up(stepper: Stepper) -> str:
    weights = sum(math.prod(weight.shape) for weight in stepper.model.trainable_variables)
    devices = f"{stepper.replicas} {'GPU' if has_gpu() else 'CPU'} replica{'s' * (stepper.replicas > 1)}"
    line = f"Training {weights:,} weights in {stepper.model.compute_dtype} on {devices}"
    if gpu_is_present() and not has_gpu():
        line += '\nThis machine has a GPU that cannot be used. In a clone, pip install -e ".[gpu]" adds CUDA.'
    return line


class _Training:
    def __init__(
        self,
        inputs: Inputs,
        stepper: Stepper,
        folder: RunFolder,
        runtime: Runtime,
        model: ModelClass | None,
        started: float,
    ) -> None:
        self.inputs, self.stepper, self.folder, self.runtime, self.model = inputs, stepper, folder, runtime, model
        self.config, self.plan = inputs.description.settings, inputs.plan
        self.validator, self.events = Validator(inputs, runtime, model), EventLog(folder.path / EVENTS)
        self.progress, self.best = Progress(), None
        checkpoint = folder.read_checkpoint()
        if checkpoint:
            stepper.state.set(checkpoint.state)
            self.progress, self.best = checkpoint.progress, checkpoint.best
        if not stepper.agree(self.progress.step):
            raise InputError(f"{folder.path}: the workers see different checkpoints; all must share this folder")
        self.clock_zero, self.saved_at = started - self.progress.seconds, time.monotonic()
        if not checkpoint:
            self._checkpoint()
        elif stepper.is_chief:
            print(f"{self.progress.step:,} of {self.plan.total_steps:,} steps are already done", file=sys.stderr)
            self._restore_outputs()

    def run(self) -> Progress:
        progress, plan = self.progress, self.plan
        if progress.step == plan.total_steps:
            return progress
        unscored_start = is_whole(self.config, self.inputs.start) and not progress.step and not progress.history
        if self.stepper.is_chief:
            self.events.start(0 if unscored_start else progress.step + 1)
        if unscored_start:
            self._validate()
        bar = tqdm(
            total=plan.total_steps,
            initial=progress.step,
            unit="step",
            smoothing=0.02,
            mininterval=0.5 if sys.stderr.isatty() else 30,
            disable=not self.stepper.is_chief,
        )
        with bar, deferred_signals() as signals:
            tick, losses = time.monotonic(), []
            for step in self._prefetched_steps():
                gradients = self.stepper.accumulate(step.passes, stop=bool(signals))
                losses.append(float(gradients.loss))
                if not math.isfinite(losses[-1]):
                    raise self._diverged()
                self.stepper.apply(gradients.values, plan.rate(step.number))
                progress.count(step.examples, losses[-1], time.monotonic() - tick)
                if progress.step % _LOGGED_STEPS == 0:
                    self._log_loss(losses)
                    losses = []
                bar.set_description(f"Epoch {step.number // plan.steps_per_epoch + 1}", refresh=False)
                bar.set_postfix_str("loss {:.3f}, {:.0f} examples/s".format(*progress.loss_and_speed()), False)
                bar.update()

                stopping = float(gradients.stop) > 0
                if progress.step % plan.steps_per_epoch == 0 or progress.step == plan.total_steps:
                    self._validate()
                elif stopping or time.monotonic() - self.saved_at >= 60 * self.runtime.checkpoint_minutes:
                    self._checkpoint()
                if stopping:
                    self.stepper.agree(0)
                    message = f"Stopped after step {progress.step:,}. The same command resumes."
                    raise Interrupted(message, signals[0] if signals else signal.SIGTERM)
                tick = time.monotonic()
        return progress

    def _prefetched_steps(self) -> Iterator[Step]:
        """Each step's arrays are built while the step before it runs."""
        stepper = self.stepper
        batcher = self.plan.batcher(self.inputs.vectors)
        shard = Sharder(
            self.config, batcher, PADDING, stepper.replicas, stepper.local_replicas, self.runtime.accumulate
        )
        steps = (shard(number, windows) for number, windows in self.plan.batches(self.progress.step))
        with ThreadPoolExecutor(1) as pool:
            upcoming = pool.submit(next, steps, None)
            while step := upcoming.result():
                upcoming = pool.submit(next, steps, None)
                yield step

    def _log_loss(self, losses: Sequence[float]) -> None:
        if self.stepper.is_chief:
            self.events.write(self.progress.step, {"recent_loss": sum(losses) / len(losses)})

    def _validate(self) -> None:
        """Score the model, keep it if it is the best so far, and checkpoint."""
        if not self.stepper.is_chief:
            return
        progress, weights = self.progress, self._finite(self.stepper.state.model_arrays())
        scores, calibrate = self.validator.score(weights)
        record = {"epoch": round(progress.step / self.plan.steps_per_epoch, 4), "step": progress.step, **scores}
        if progress.step:
            loss, speed = progress.loss_and_speed()
            rate = self.plan.rate(progress.step - 1)
            record |= {"loss": loss, "learning_rate": rate, "examples_per_second": round(speed, 1)}
        progress.close_record(record)
        if is_best := best_record(progress.history) is record:
            self.best = Best(dict(weights), calibrate(), progress.step)
        record["seconds"] = round(time.monotonic() - self.clock_zero, 1)
        self.events.write(progress.step, record)
        self._checkpoint()
        self.folder.write_outputs(progress.history, self.best)
        status = f"loss {record['loss']:.3f}" if progress.step else "the starting model"
        tqdm.write(
            "Epoch {epoch:g}: {status}, train EM {train_em:.1f} F1 {train_f1:.1f}, "
            "validation EM {validation_em:.1f} F1 {validation_f1:.1f}".format(status=status, **record),
            file=sys.stderr,
        )
        if is_best and subclass_name(self.model):  # nothing else could make its graph, if the run were stopped
            save_graphs(self.folder.path, self.inputs.validation, self.model)

    def _restore_outputs(self) -> None:
        """The model and the metrics follow from the checkpoint, so a repeated command mends them."""
        history = self.progress.history
        if history and not self.best:
            if best_record(history)["step"] != self.progress.step:
                raise InputError(
                    f"{self.folder.path}: model.safetensors is missing or damaged, and the checkpoint is too old to "
                    "hold a copy. Restore the file, or use a new run_dir."
                )
            weights = self.stepper.state.model_arrays()
            self.best = Best(weights, self.validator.score(weights)[1](), self.progress.step)
        self.folder.write_outputs(history, self.best)

    def _checkpoint(self) -> None:
        self.saved_at = time.monotonic()
        if self.stepper.is_chief:
            progress = msgspec.structs.replace(self.progress, seconds=self.saved_at - self.clock_zero)
            self.folder.write_checkpoint(self._finite(self.stepper.state.get()), progress, self.best)

    def _finite(self, arrays: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise self._diverged()
        return arrays

    def _diverged(self) -> InputError:
        return InputError(
            f"Training diverged: the loss or the weights are not finite after step {self.progress.step:,}. "
            f"The last good checkpoint in {self.folder.path} is intact. Try a new run with a lower learning_rate."
        )
