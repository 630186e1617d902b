"""Reading folders of format 1 as format 2. Nothing else in the package knows that format 1 existed.

config.json, the weights and the checkpoint each carry their own version, since a resumed run rewrites them in turn.
"""

import re
from typing import Any

import numpy as np

from qa.config import REREADING, Config
from qa.preprocess.arrays import Stored

# The fingerprint of the model that release 0.1.0 bundled. Runs that it started still name it as their origin.
FIRST_BUNDLED_MODEL = "13e00c597910295c498f3788680bbcdc"

# What format 1 meant by a setting that its earliest files lack.
_ADDED_SETTINGS = {"cropped_epochs": 0, "crop_tokens": 64, "second_attention": False, "members": 1}

# Format 1 numbered the optimiser's state in Keras's order, which was that of the parts of a weight's name here.
_ORDER = """members characters categories highway word_projection alignment context_matches question_matches filter
    encoder question_encoder norms attention flow_projection modelling question_modelling second_attention
    self_attention end_modelling pointer blocks convolutions convolution directions similarity tables table window
    transform gate query key value comparison mix forward backward fine coarse upsample pooling conditioning
    position_weights context_weights question_weights product_weights flow_kernel start_kernel end_kernel
    kernel recurrent_kernel bias scale shift""".split()  # noqa: SIM905


def upgrade_description(content: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(content.get("settings"), dict):
        return content
    if "rereader" not in content["settings"]:  # without one, the rest of these have no effect
        content = content | {"settings": {name: getattr(Config(), name) for name in REREADING} | content["settings"]}
    if content["format_version"] > 1:
        return content
    settings = _ADDED_SETTINGS | content["settings"]
    return content | {"format_version": 2, "settings": settings | {"abstain": bool(settings.get("distractors"))}}


def upgrade_weights(stored: Stored, config: Config) -> dict[str, np.ndarray]:
    if "format_version" in stored.notes:
        return stored.arrays
    return {_weight_name(name, config): array for name, array in stored.arrays.items()}


def upgrade_checkpoint(stored: Stored, config: Config) -> dict[str, np.ndarray]:
    if "format_version" in stored.notes:
        return stored.arrays
    arrays, trained = {}, []
    for key, array in stored.arrays.items():
        group, _, name = key.partition(".")
        if group != "optimizer":
            arrays[f"{group}.{_weight_name(name, config)}"] = array
        if group == "model" and not name.endswith((".mean", ".variance")):
            trained.append(name)
    trained.sort(key=lambda name: [int(part) if part.isdigit() else _ORDER.index(part) for part in name.split(".")])
    slots = [
        f"{_weight_name(name, config)}.{slot}"
        for name in trained
        for slot in _slots(config.optimizer, name, stored.arrays[f"model.{name}"].ndim)
    ]
    numbered = enumerate(["iterations", "learning_rate", *slots])
    return arrays | {f"optimizer.{name}": stored.arrays[f"optimizer.{number}"] for number, name in numbered}


def _slots(optimizer: str, name: str, rank: int) -> tuple[str, ...]:
    if optimizer == "adadelta":
        return "accumulated_grad", "accumulated_delta_var"
    orthogonalised = optimizer == "muon" and rank == 2 and "categories." not in name
    return ("momentum",) if orthogonalised else ("momentum", "velocity")


def _weight_name(old: str, config: Config) -> str:
    member, name = re.findall(r"^(members\.\d+\.|)(.*)", old)[0]
    name = re.sub(r"\.(forward|backward)\.", r".\1_layer.cell.", name)
    for before, after in _moves(config).items():
        if name.startswith(f"{before}."):
            return member + after + name.removeprefix(before)
    return member + name


def _moves(config: Config) -> dict[str, str]:
    moves = {name: f"embedding.learned.{name}" for name in ("characters", "categories")}
    moves |= {name: f"sequences.{name}" for name in ("alignment", "context_matches", "question_matches")}
    moves["highway"] = "embedding.highway"
    later = {f"modelling.blocks.{n}": n + config.self_attention for n in range(1, config.modelling_layers)}
    if not config.residual:
        moves |= {"norms.0": "context_regulariser.blocks.0", "norms.1": "question_regulariser.blocks.0"}
        moves["self_attention"] = "modelling.blocks.1.blocks.0"
        return moves | {name: f"modelling.blocks.{place}" for name, place in later.items()}

    for stack in "encoder", "question_encoder", "question_modelling", "end_modelling":
        moves |= {f"{stack}.blocks.{n}": f"{stack}.blocks.{n}.blocks.0" for n in range(config.encoder_layers)}
    for side, stack in enumerate(("encoder", "question_encoder")):
        moves[f"norms.{side}"] = f"{stack}.blocks.{config.encoder_layers - 1}.blocks.1"
    moves |= {name: f"modelling.blocks.{place - 1}.blocks.0" for name, place in later.items()}
    return moves | {
        "word_projection": "word_projection.blocks.0",
        "modelling.blocks.0": "first_modelling.blocks.0.blocks.0",
        "second_attention": "second_look.attention",
        "self_attention": "modelling.blocks.0.blocks.0",
    }
