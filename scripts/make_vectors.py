"""Make the bundled word vectors from DistilBERT's input embedding table (Apache 2.0).

Usage: python -m scripts.make_vectors OUTPUT.safetensors
"""

import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from tokenizers import Tokenizer

from qa.preprocess.arrays import write_arrays

SOURCE = "distilbert/distilbert-base-uncased"
WIDTH = 256
COMPONENT_SIZE = 0.4  # about GloVe's


def frequency_ranks(pieces: list[str]) -> np.ndarray:
    """The vocabulary lists words by frequency. Other scripts' letters, and words in pieces, count as rarest."""
    common = np.array([piece.isascii() and not (len(piece) > 2 and piece.startswith(("##", "["))) for piece in pieces])
    return np.where(common, common.cumsum() - 1, len(pieces)).astype(np.int32)


def main(output: Path) -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download(SOURCE, "tokenizer.json"))
    with safe_open(hf_hub_download(SOURCE, "model.safetensors"), "numpy") as weights:
        table = weights.get_tensor("distilbert.embeddings.word_embeddings.weight")
    pieces = [tokenizer.id_to_token(index) for index in range(len(table))]
    used = np.array([not piece.startswith("[unused") for piece in pieces])

    centred = table - table[used].mean(0)
    components = np.linalg.eigh(centred[used].T @ centred[used]).eigenvectors[:, ::-1][:, :WIDTH]
    reduced = centred @ components
    reduced *= COMPONENT_SIZE / reduced.std(1, keepdims=True)
    scales = np.abs(reduced).max(1) / 127
    arrays = {
        "vectors": np.round(reduced / scales[:, None] * used[:, None]).astype(np.int8),
        "scales": scales.astype(np.float32),
        "ranks": frequency_ranks(pieces),
        "tokenizer": np.frombuffer(tokenizer.to_str().encode(), np.uint8),
    }
    write_arrays(output, arrays, {"source": SOURCE, "unknown_piece": tokenizer.token_to_id("[UNK]")})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
