"""The choice between ONNX Runtime and Keras. Making it imports neither, unless the machine may have a GPU."""

import os

from qa.answering.rereading import Rereading
from qa.answering.scorer import Scorer
from qa.config import Runtime
from qa.devices import gpu_is_present, is_installed
from qa.preprocess.errors import InputError
from qa.storage import StoredModel


def may_use_keras(runtime: Runtime) -> bool:
    return _asks_for_keras(runtime) or runtime.engine == "auto" and gpu_is_present() and is_installed("tensorflow")


def open_scorer(stored: StoredModel, runtime: Runtime, subclass: type | None, threads: int) -> Scorer | Rereading:
    if runtime.engine == "onnx" and (runtime.precision == "bfloat16" or runtime.lstm_kernel != "auto"):
        raise InputError("precision=bfloat16 and lstm_kernel are settings of the Keras engine, not of engine=onnx")
    can_build = subclass is not None or stored.subclass is None
    if runtime.engine == "keras" or can_build and may_use_keras(runtime):
        if not is_installed("keras"):
            raise InputError("The Keras engine needs the full install: in a clone, pip install -e .")
        from qa.answering.keras_engine import keras_scorer
        from qa.backend import has_gpu
        from qa.models.building import restore_model

        if _asks_for_keras(runtime) or has_gpu():
            return keras_scorer(restore_model(stored, runtime, subclass), stored.vectors, threads)

    from qa.answering.graphs import find_graph, networks
    from qa.answering.onnx_engine import OnnxEngine, OnnxRereader

    main, *more = (find_graph(stored, one, runtime.precision == "float32", subclass) for one in networks(stored))
    scorer = Scorer(stored.config, stored.vectors, OnnxEngine(main), threads)
    return Rereading(scorer, OnnxRereader(more[0], stored.weights, threads).logits) if more else scorer


def _asks_for_keras(runtime: Runtime) -> bool:
    if runtime.engine != "auto":
        return runtime.engine == "keras"
    on_jax = os.environ.get("KERAS_BACKEND") == "jax" and is_installed("jax")
    return on_jax or runtime.precision == "bfloat16" or runtime.lstm_kernel != "auto"
