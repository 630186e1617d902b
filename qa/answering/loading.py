"""From stored models to a reader."""

from collections.abc import Sequence
from functools import partial
from typing import Any, get_args

import numpy as np

from qa.answering.decoding import Calibration, SpanDecoder
from qa.answering.engines import open_scorer
from qa.answering.reader import Reader
from qa.config import USUAL_MAX_ANSWER, Decoder, Runtime, changed
from qa.preprocess.errors import InputError
from qa.preprocess.files import PathLike
from qa.process import core_count
from qa.storage import read_model


def load(
    model: PathLike | Sequence[PathLike] = "bundled",
    *,
    reread: bool = True,
    decoder: Decoder = "bounded",
    max_answer: int | None = None,
    threads: int | None = None,
    runtime: Runtime | None = None,
    subclass: type | None = None,
) -> Reader:
    """The bundled model, a run folder's best model, or an ensemble of several.

    Without `reread`, a model that has a re-reader answers with its BiDAF alone: faster, and less accurate.
    `subclass` is the class that a run was trained with. It is needed only to answer on Keras.
    """
    if decoder not in get_args(Decoder):
        raise InputError(f"decoder must be one of {', '.join(get_args(Decoder))}, not {decoder!r}")
    if threads is not None and threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}")
    names: list[Any] = list(model) if isinstance(model, list | tuple) else [model]
    stored = [read_model(name) if reread else read_model(name).skimmer() for name in names]
    if not stored:
        raise InputError("No model was given")
    config = stored[0].config if max_answer is None else changed(stored[0].config, max_answer=max_answer)
    calibration = Calibration(*np.mean([one.calibration for one in stored], axis=0).tolist())
    can_abstain = all(one.config.can_abstain for one in stored)
    runtime = changed(runtime or Runtime())
    scorers = [open_scorer(one, runtime, subclass if one.subclass else None, threads or core_count()) for one in stored]
    places = [name if name == "bundled" else one.folder.resolve() for name, one in zip(names, stored, strict=True)]
    options = {"reread": reread, "decoder": decoder, "max_answer": max_answer, "threads": threads, "runtime": runtime}
    reopen = partial(_reopen, places, [one.fingerprint for one in stored], subclass=subclass, **options)
    return Reader(
        scorers, SpanDecoder(decoder, config.max_answer or USUAL_MAX_ANSWER, calibration, can_abstain), reopen
    )


def _reopen(places: list[PathLike], fingerprints: list[str], **options: Any) -> Reader:
    """A pickled reader names its folders, which a live run may have written to since."""
    for place, fingerprint in zip(places, fingerprints, strict=True):
        if read_model(place).fingerprint != fingerprint:
            raise InputError(f"{place}: its model has changed since this reader was loaded")
    return load(places, **options)
