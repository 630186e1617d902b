"""What a run makes of its best model: the ONNX graphs, and the answers to the dev file."""

import sys
from collections.abc import Sequence
from pathlib import Path

from qa.answering.graphs import networks, read_graph, write_graphs
from qa.answering.loading import load
from qa.backend import IS_JAX
from qa.config import Runtime, changed
from qa.export import export_graphs
from qa.history import DEV_PREDICTION
from qa.preprocess.errors import InputError
from qa.preprocess.squad import Example, write_predictions
from qa.storage import read_model
from qa.training.calibration import predictions, read_passages, scores

_EXPORT_QUESTIONS = 300


def save_graphs(folder: Path, validation: Sequence[Example], subclass: type | None) -> bool:
    """Export the best model unless that is done, and say whether the folder now has its graphs."""
    stored = read_model(folder)
    if all(read_graph(folder, stored, one, float32) for one in networks(stored) for float32 in (False, True)):
        return True
    if IS_JAX:  # TensorFlow traces the graph, on the model's first use where that is installed
        return False
    some = validation[:: -(-len(validation) // _EXPORT_QUESTIONS)]
    try:
        write_graphs(folder, export_graphs(stored, [(e.question, e.context) for e in some], subclass))
    except InputError as error:
        print(f'{error}\nThis model can answer only with Runtime(engine="keras").', file=sys.stderr)
        return False
    return True


def predict_dev(
    folder: Path, dev: Sequence[Example], exported: bool, runtime: Runtime, subclass: type | None
) -> dict[str, float]:
    """Write what `predict` would, and return the scores if the questions are labelled."""
    if not dev:
        return {}
    answering = Runtime(engine=runtime.engine) if exported else changed(runtime, engine="keras")
    reader = load(folder, runtime=answering, subclass=subclass)
    answers = predictions(reader.decoder, dev, read_passages(reader, dev))
    write_predictions(folder / DEV_PREDICTION, answers)
    if not all(example.answers or example.impossible for example in dev):
        return {}
    result = scores("dev", dev, answers)
    print("Dev: EM {dev_em:.1f} F1 {dev_f1:.1f}".format(**result), file=sys.stderr)
    return result
