"""The bundled model's whole recipe. It replaces qa/bundled/model and ranking.json, and the same command resumes.

Usage: python -m scripts.train_bundled --natural_questions=FILE [--squad2=FILE]
"""

import subprocess
import sys
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from absl import app, flags

import qa
from qa.answering.decoding import Passage, SpanDecoder
from qa.preprocess.sources import BUNDLED, Sources
from qa.preprocess.squad import Example, read_scorable
from qa.rounding import in_int8
from qa.storage import read_description, read_model, write_description, write_weights
from qa.training.calibration import calibrate_model, read_passages, with_threshold
from scripts import fit_ranking
from scripts.export_bundled import export_bundled
from scripts.reader_data import TRAIN, VALIDATION, write_reader_data

ROOT = Path(__file__).parent.parent
DATA = ROOT / "data"
SKIMMER, READER = ROOT / "runs" / "best-seed0", ROOT / "runs" / "reread"
_LEAST_FOUND = 0.85  # of the validation questions that have an answer

_NATURAL_QUESTIONS = flags.DEFINE_string("natural_questions", "", "Questions, each with its paragraph and title.")
_SQUAD_2 = flags.DEFINE_string("squad2", "squad2.0", "SQuAD 2.0's training file, if not the official one.")


def bundle(run: Path, validation_file: Path) -> None:
    """Store the run's model with the encoder's matrices in int8, and calibrate it as it will answer."""
    stored = read_model(run)
    weights: dict[str, np.ndarray] = {}
    for name, array in stored.weights.items():
        weights |= in_int8(name, array) if name.startswith("rereader.blocks.") and array.ndim == 2 else {name: array}
    write_description(BUNDLED, read_description(run))
    write_weights(BUNDLED, weights, stored.calibration, step=0)
    export_bundled()

    reader, examples = qa.load(), read_scorable(validation_file)
    passages = read_passages(reader, examples)
    decoder = _with_threshold(reader.decoder, examples, passages)
    answerable = [index for index, example in enumerate(examples) if not example.impossible]
    calibration = calibrate_model(reader.scorers[0], decoder, *_chosen(answerable, examples, passages))
    write_weights(BUNDLED, weights, calibration, step=0)
    export_bundled()


def _with_threshold(decoder: SpanDecoder, examples: Sequence[Example], passages: Sequence[Passage]) -> SpanDecoder:
    """For the best F1 if half of the questions have no answer, as in SQuAD 2.0, but finding enough of the rest."""
    answerable = [index for index, example in enumerate(examples) if not example.impossible]
    others = [index for index, example in enumerate(examples) if example.impossible]
    balanced = answerable + list(islice(cycle(others), len(answerable)))
    best = with_threshold(decoder, *_chosen(balanced, examples, passages)).calibration
    highest = np.quantile([next(decoder.spans(passages[i])).logit for i in answerable], 1 - _LEAST_FOUND)
    return decoder._replace(calibration=best._replace(threshold=min(best.threshold, round(float(highest), 6))))


def _chosen(
    indices: Sequence[int], examples: Sequence[Example], passages: Sequence[Passage]
) -> tuple[list[Example], list[Passage]]:
    return [examples[index] for index in indices], [passages[index] for index in indices]


def main(_: list[str]) -> None:
    squad_1, squad_2 = (Sources(name).training_path() for name in ("squad1.1", _SQUAD_2.value))
    write_reader_data(squad_1, squad_2, _NATURAL_QUESTIONS.value, DATA)
    files = f"--train_file={DATA / TRAIN}", f"--validation_file={DATA / VALIDATION}"
    for stage in [
        ["--preset=best", f"--run_dir={SKIMMER}"],
        ["--preset=reread", f"--run_dir={READER}", f"--init_from={SKIMMER}", *files],
    ]:
        subprocess.run([sys.executable, ROOT / "train.py", *stage], check=True)
    qa.tune_process(training=False)
    bundle(READER, DATA / VALIDATION)
    fit_ranking.main(squad_1)


if __name__ == "__main__":
    flags.register_validator(_NATURAL_QUESTIONS, bool, "Give a file of Natural Questions.")
    app.run(main)
