"""A pretrained BERT encoder's weights, from the Hugging Face hub or a folder, under the re-reader's names."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from qa.config import Config
from qa.models.rereader import VOCABULARY
from qa.preprocess.errors import InputError
from qa.preprocess.pieces import POSITIONS
from qa.preprocess.vectors import Vectors

_FILES = ["config.json", "model.safetensors", "vocab.txt"]


def pretrained_weights(config: Config, vectors: Vectors) -> dict[str, np.ndarray]:
    """For the embedding and the first `rereader_layers` blocks."""
    folder = _folder(config.rereader)
    _check(folder, config, vectors)
    try:
        stored = load_file(folder / "model.safetensors")
        return _renamed({name.removeprefix("bert."): a.astype(np.float32) for name, a in stored.items()}, config)
    except (SafetensorError, KeyError, TypeError) as error:
        raise InputError(f"{config.rereader}: its model.safetensors does not hold a BERT encoder ({error})") from None


def _folder(source: str) -> Path:
    folder = Path(source).expanduser()
    if not folder.is_dir():
        from huggingface_hub import snapshot_download

        try:
            folder = Path(snapshot_download(source, allow_patterns=_FILES))
        except Exception as error:  # its errors share no other base
            cause = str(error).splitlines()[0]
            raise InputError(f"{source}: not a folder, and the Hugging Face hub did not give it ({cause})") from None
    if missing := [name for name in _FILES if not (folder / name).is_file()]:
        raise InputError(f"{source}: it has no {missing[0]}")
    return folder


def _check(folder: Path, config: Config, vectors: Vectors) -> None:
    try:
        described = msgspec.json.decode((folder / "config.json").read_bytes(), type=dict[str, Any])
    except msgspec.DecodeError as error:
        raise InputError(f"{config.rereader}: its config.json is damaged ({error})") from None
    needed = {
        "model_type": "bert",
        "hidden_act": "gelu",
        "vocab_size": VOCABULARY,
        "max_position_embeddings": POSITIONS,
        "hidden_size": config.rereader_width,
        "intermediate_size": 4 * config.rereader_width,
        "num_attention_heads": config.rereader_heads,
        "num_hidden_layers": max(config.rereader_layers, described.get("num_hidden_layers", 0)),
    }
    for name, value in needed.items():
        if described.get(name) != value:
            raise InputError(f"{config.rereader}: its {name} is {described.get(name)}, and these settings need {value}")
    vocabulary = (folder / "vocab.txt").read_text("utf-8").split()
    words = {number: piece for number, piece in enumerate(vocabulary) if piece.isascii() and piece.isalpha()}
    if not words or vectors.pieces(list(words.values()))[0].tolist() != list(words):
        raise InputError(f"{config.rereader}: its vocabulary is not BERT's uncased one")


def _renamed(bert: dict[str, np.ndarray], config: Config) -> dict[str, np.ndarray]:
    table = bert["embeddings.word_embeddings.weight"]
    scales = np.maximum(np.abs(table).max(1, keepdims=True), 1e-12) / 127
    weights = {
        "embedding.table": np.round(table / scales).astype(np.int8),
        "embedding.table_scales": scales,
        "embedding.positions": bert["embeddings.position_embeddings.weight"],
        "embedding.segments": bert["embeddings.token_type_embeddings.weight"],
        "embedding.scale": bert["embeddings.LayerNorm.weight"],
        "embedding.shift": bert["embeddings.LayerNorm.bias"],
    }
    for number in range(config.rereader_layers):
        prefix = f"encoder.layer.{number}."
        layer = {name.removeprefix(prefix): array for name, array in bert.items() if name.startswith(prefix)}
        mixing = layer["attention.output.dense.weight"]
        block = {
            "query.kernel": layer["attention.self.query.weight"].T,
            "query.bias": layer["attention.self.query.bias"],
            "key": layer["attention.self.key.weight"].T,
            "value": layer["attention.self.value.weight"].T,
            "after_attention.kernel": mixing.T,
            "after_attention.bias": layer["attention.output.dense.bias"] + mixing @ layer["attention.self.value.bias"],
            "after_attention.scale": layer["attention.output.LayerNorm.weight"],
            "after_attention.shift": layer["attention.output.LayerNorm.bias"],
            "expansion.kernel": layer["intermediate.dense.weight"].T,
            "expansion.bias": layer["intermediate.dense.bias"],
            "after_expansion.kernel": layer["output.dense.weight"].T,
            "after_expansion.bias": layer["output.dense.bias"],
            "after_expansion.scale": layer["output.LayerNorm.weight"],
            "after_expansion.shift": layer["output.LayerNorm.bias"],
        }
        weights |= {f"blocks.{number}.{name}": array for name, array in block.items()}
    return weights
