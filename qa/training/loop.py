"""The training loop."""

import math
import signal
import sys
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from tqdm import tqdm

from qa.answering.decoding import Calibration, SpanDecoder
from qa.answering.reader import Reader, load, make_batcher, make_scorer
from qa.backend import PADDING
from qa.config import Config, Runtime, changed
from qa.preprocess.errors import InputError
from qa.preprocess.files import PathLike, text_hash
from qa.preprocess.sources import Sources
from qa.preprocess.squad import write_predictions
from qa.training.inputs import Inputs, load_inputs
from qa.training.interruption import Interrupted, deferred_signals
from qa.training.plan import Sharder, Step
from qa.training.run_folder import DEV_PREDICTION, Progress, RunFolder
from qa.training.step import Stepper, make_stepper
from qa.training.validation import calibrate, read_examples_with, scores

_TRAINING_SAMPLE = 400


def train(
    config: Config, run_dir: PathLike, *, runtime: Runtime | None = None, **sources: PathLike | None
) -> dict[str, Any]:
    """Train in `run_dir`, or resume there, and return the best model's record from metrics.jsonl.

    `sources` are train_file, validation_file, dev_file, init_from, data_dir and cache_dir.
    On workers other than the chief, the record is empty.
    """
    started = time.monotonic()
    config, runtime = changed(config), changed(runtime or Runtime())
    inputs = load_inputs(config, Sources(**sources))
    stepper = make_stepper(config, inputs.vectors.width, runtime)
    if inputs.start:
        stepper.start_from(inputs.start.weights)
    folder = RunFolder(Path(run_dir).expanduser())
    with ExitStack() as stack:
        if stepper.is_chief:
            stack.enter_context(folder.locked())
            folder.claim(inputs.description, inputs.vectors, inputs.plan.left_out)
            print(inputs.summary(), file=sys.stderr)
        if not stepper.agree(text_hash(str((changed(config, vectors=""), inputs.description.inputs))) >> 1):
            raise InputError("The workers were given different settings or data")
        progress = _Training(inputs, stepper, folder, runtime, started).run()
        if stepper.is_chief and inputs.dev:
            predictions = read_examples_with(load(folder.path, runtime=runtime), inputs.dev)[1]
            write_predictions(folder.path / DEV_PREDICTION, predictions)
        stepper.agree(0)  # a worker that left early would bring the chief down
    return progress.best() if stepper.is_chief else {}


class _Training:
    def __init__(self, inputs: Inputs, stepper: Stepper, folder: RunFolder, runtime: Runtime, started: float) -> None:
        self.inputs, self.stepper, self.folder, self.runtime = inputs, stepper, folder, runtime
        self.config, self.plan = stepper.config, inputs.plan
        self.progress = Progress()
        checkpoint = folder.read_checkpoint()
        if checkpoint:
            stepper.set_state(checkpoint[0])
            self.progress = checkpoint[1]
        if not stepper.agree(self.progress.step):
            raise InputError(f"{folder.path}: the workers see different checkpoints; all must share this folder")
        self.clock_zero, self.saved_at = started - self.progress.seconds, time.monotonic()
        if not checkpoint:
            self._checkpoint()
        elif stepper.is_chief:
            print(f"{self.progress.step:,} of {self.plan.total_steps:,} steps are already done", file=sys.stderr)
            folder.write_logs(self.progress.history)

    def run(self) -> Progress:
        progress, plan = self.progress, self.plan
        bar = tqdm(
            total=plan.total_steps,
            initial=progress.step,
            unit="step",
            smoothing=0.02,
            mininterval=0.5 if sys.stderr.isatty() else 30,
            disable=not self.stepper.is_chief or progress.step == plan.total_steps,
        )
        with bar, deferred_signals() as signals:
            tick = time.monotonic()
            for step in self._prefetched_steps():
                gradients = self.stepper.accumulate(step.passes, stop=bool(signals))
                loss = float(gradients.loss)
                if not math.isfinite(loss):
                    raise self._diverged()
                self.stepper.apply(gradients.values, plan.rate(step.number))
                progress.step += 1
                progress.examples += step.examples
                progress.loss_sum += loss * step.examples
                progress.training_seconds += time.monotonic() - tick
                speed = progress.examples / progress.training_seconds
                bar.set_description(f"Epoch {step.number // plan.steps_per_epoch + 1}", refresh=False)
                bar.set_postfix_str(f"loss {progress.loss_sum / progress.examples:.3f}, {speed:.0f} examples/s", False)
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
        batcher = make_batcher(self.config, self.inputs.dataset.corpus, self.inputs.vectors)
        shard = Sharder(
            self.config, batcher, PADDING, stepper.replicas, stepper.local_replicas, self.runtime.accumulate
        )
        steps = (shard(number, windows) for number, windows in self.plan.batches(self.progress.step))
        with ThreadPoolExecutor(1) as pool:
            upcoming = pool.submit(next, steps, None)
            while step := upcoming.result():
                upcoming = pool.submit(next, steps, None)
                yield step

    def _validate(self) -> None:
        """Score the model, keep it if it is the best so far, and checkpoint."""
        if not self.stepper.is_chief:
            return
        inputs, progress, config = self.inputs, self.progress, self.config
        weights = self._finite(self.stepper.model_arrays())
        calibration = inputs.start.calibration if inputs.start else Calibration()
        decoder = SpanDecoder("bounded", config.max_answer, calibration, config.distractors > 0)
        reader = Reader([make_scorer(config, inputs.vectors, weights, self.runtime)], decoder)
        chosen = np.random.default_rng(0).permutation(self.plan.windows["example"])[:_TRAINING_SAMPLE]
        sample = [inputs.dataset.examples[index] for index in chosen]
        passages, predictions = read_examples_with(reader, inputs.validation)
        record = {
            "epoch": round(progress.step / self.plan.steps_per_epoch, 4),
            "step": progress.step,
            "loss": progress.loss_sum / progress.examples,
            **scores("train", sample, read_examples_with(reader, sample)[1]),
            **scores("validation", inputs.validation, predictions),
            "learning_rate": self.plan.rate(progress.step - 1),
            "examples_per_second": round(progress.examples / progress.training_seconds, 1),
        }
        self.progress.history.append(record)
        if progress.best() is record:
            self.folder.write_model(weights, calibrate(decoder, inputs.validation, passages), progress.step)
        record["seconds"] = round(time.monotonic() - self.clock_zero, 1)
        progress.loss_sum, progress.examples, progress.training_seconds = 0.0, 0, 0.0
        self._checkpoint()
        self.folder.write_logs(progress.history)
        tqdm.write(
            "Epoch {epoch:g}: loss {loss:.3f}, train EM {train_em:.1f} F1 {train_f1:.1f}, "
            "validation EM {validation_em:.1f} F1 {validation_f1:.1f}".format(**record),
            file=sys.stderr,
        )

    def _checkpoint(self) -> None:
        self.saved_at = time.monotonic()
        if self.stepper.is_chief:
            progress = msgspec.structs.replace(self.progress, seconds=self.saved_at - self.clock_zero)
            self.folder.write_checkpoint(self._finite(self.stepper.get_state()), progress)

    def _finite(self, arrays: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise self._diverged()
        return arrays

    def _diverged(self) -> InputError:
        return InputError(
            f"Training diverged: the loss or the weights are not finite after step {self.progress.step:,}. "
            f"The last good checkpoint in {self.folder.path} is intact. Try a new run with a lower learning_rate."
        )
