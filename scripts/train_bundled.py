"""The bundled model's whole recipe. It replaces qa/bundled/model and ranking.json, and the same command resumes.

Usage: python -m scripts.train_bundled --natural_questions=FILE [--squad2=FILE]
"""

import subprocess
import sys
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from absl import app, flags

import qa
from qa.preprocess.sources import BUNDLED, Sources
from qa.preprocess.squad import read_scorable
from qa.rounding import in_int8
from qa.storage import read_description, read_model, write_description, write_weights
from qa.training.calibration import calibrate_model, read_passages, with_threshold
from scripts import fit_ranking
from scripts.export_bundled import export_bundled
from scripts.reader_data import TRAIN, VALIDATION, write_reader_data

ROOT = Path(__file__).parent.parent
DATA, SKIMMER, READER = ROOT / "data", ROOT / "runs" / "best-seed0", ROOT / "runs" / "reread-seed0"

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
    # Users' questions, like SQuAD 2.0's test, are taken to have no answer half of the time.
    without = [index for index, example in enumerate(examples) if example.impossible]
    others = [index for index, example in enumerate(examples) if not example.impossible]
    balanced = others + list(islice(cycle(without), len(others)))
    decoder = with_threshold(reader.decoder, [examples[i] for i in balanced], [passages[i] for i in balanced])
    write_weights(BUNDLED, weights, calibrate_model(reader.scorers[0], decoder, examples, passages), step=0)
    export_bundled()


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
