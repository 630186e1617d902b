"""Time this package beside its peers, on the CPU, and print a Markdown table."""

import os
import platform
import sys
import tempfile
from pathlib import Path

import torch
from absl import app, flags

from benchmarks.cases import CASES, Bench
from benchmarks.setups import Files
from qa.preprocess.sources import Sources
from qa.process import core_count

_TRAIN = flags.DEFINE_string("train_file", None, "A SQuAD-format file; the official train by default.")
_DEV = flags.DEFINE_string("dev_file", None, "A SQuAD-format file; the official dev by default.")
_VECTORS = flags.DEFINE_string("vectors", "glove/glove.6B.100d.txt", "An unpacked GloVe file.")
_CASES = flags.DEFINE_list("cases", [case.__name__ for case in CASES], "The cases to run.")
_ROUNDS = flags.DEFINE_integer("rounds", 3, "Turns for each contestant.", 1)


def main(_: list[str]) -> None:
    if not Path(_VECTORS.value).is_file():
        sys.exit(f"{_VECTORS.value} is missing. Unpack it from glove.6B.zip, or name another file with --vectors.")
    cases = {case.__name__: case for case in CASES}
    if unknown := set(_CASES.value) - cases.keys():
        sys.exit(f"No case named {unknown.pop()}. Choose from {', '.join(cases)}.")
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    sources = Sources(_TRAIN.value, dev_file=_DEV.value)
    files = Files(Path(sources.training_path()), Path(sources.dev_path()), _VECTORS.value, sources.folder("cache"))
    precisions = ["float32", "bfloat16"] if torch.cpu._is_avx512_bf16_supported() else ["float32"]
    print(f"{core_count()} {platform.machine()} cores, {' and '.join(precisions)}, PyTorch {torch.__version__}\n")
    print("| Case | Ours | Peer | Its figure | Ratio |\n|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(files, _ROUNDS.value, precisions, Path(scratch))
        try:
            for name in _CASES.value:
                cases[name](bench)
                bench.dismiss()  # each worker keeps the memory that it has used
        finally:
            bench.dismiss()


if __name__ == "__main__":
    app.run(main)
