"""The weights that a run starts from, where they are not random."""

import numpy as np

from qa.config import Config
from qa.models.pretrained import pretrained_weights
from qa.preprocess.vectors import Vectors
from qa.rounding import in_float32
from qa.storage import StoredModel, part_of


def starting_weights(
    config: Config, vectors: Vectors, start: StoredModel | None, fresh: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """`fresh` holds the random weights. Of the stored model and the new one, only one need have a re-reader."""
    skimmer = _with_members(start.skimmer(), config.members) if start else part_of(fresh, "skimmer")
    if not config.rereader:
        return skimmer
    if start and start.config.rereader:
        rereader = part_of(in_float32(start.weights), "rereader")
    else:
        rereader = part_of(fresh, "rereader") | pretrained_weights(config, vectors)
    parts = {"skimmer": skimmer, "rereader": rereader}
    return {f"{part}.{name}": array for part, weights in parts.items() for name, array in weights.items()}


def is_whole(config: Config, start: StoredModel | None) -> bool:
    """Whether every weight comes from `start`, so that the starting model is worth scoring."""
    return start is not None and (bool(start.config.rereader) or not config.rereader)


def _with_members(model: StoredModel, count: int) -> dict[str, np.ndarray]:
    """Its weights for `count` members: its first ones, or its own over again."""
    own = model.config.members
    members = [part_of(model.weights, f"members.{n}") for n in range(own)] if own > 1 else [model.weights]
    if count == 1:
        return members[0]
    return {f"members.{n}.{name}": array for n in range(count) for name, array in members[n % own].items()}
