"""The rows of the table in docs/results.md: what each one trains, and the score that its paper printed."""

from pathlib import Path
from typing import Any, NamedTuple

from qa.config import Config, Decoder
from qa.presets import preset


class Row(NamedTuple):
    preset: str
    changes: dict[str, Any]
    published: str = ""  # EM / F1: He et al.'s "Val" column, or another paper's dev score
    seeds: tuple[int, ...] = (0,)
    dataset: str = "squad1.1"
    example: str = ""  # the command under examples/ that trains it, where train.py cannot

    def config(self, seed: int) -> Config:
        return preset(self.preset, **self.changes, seed=seed)

    def papers_decoder(self) -> Decoder:
        """He et al. swap the ends. Miller and Seo et al. take the best span whose ends are in order."""
        return "swap" if self.config(0).encoder == "lstm" and self.preset != "bidaf" else "ordered"

    def flags(self) -> dict[str, str]:
        return {name: f"--no{name}" if value is False else f"--{name}={value}" for name, value in self.changes.items()}

    def command(self, run: Path, seed: int) -> list[str]:
        """Python's arguments, from the repository's root."""
        if self.example:
            return [
                *f"examples/{self.example}".split(),
                str(run),
                f"--epochs={self.config(seed).epochs}",
                f"--seed={seed}",
            ]
        settings = f"--preset={self.preset}", *self.flags().values(), f"--seed={seed}"
        return ["train.py", *settings, f"--run_dir={run}", f"--train_file={self.dataset}"]


_SHORT, _SMALL_VECTORS = {"epochs": 2}, {"vectors": "glove.6B.100d"}
_AUTHORS = {"shared_encoder": False, "dropout_mask": "element", "vectors": "glove/authors.6B.100d.txt"}

ROWS = {
    "baseline": Row("baseline", {}, "43.1 / 57.2"),
    "filtered": Row("filtered", {}, "47.2 / 61.8"),
    "baseline-short": Row("baseline", _SHORT, seeds=(0, 1, 2)),
    "filtered-short": Row("filtered", _SHORT, seeds=(0, 1, 2)),
    "baseline-separate": Row("baseline", _SHORT | {"shared_encoder": False}),
    "baseline-inputs": Row("baseline", _SHORT | {"dropout_at": "inputs"}),
    "baseline-unmodelled": Row("baseline", _SHORT | {"modelling_layers": 0}),
    "filtered-sum": Row("filtered", _SHORT | {"filter": "sum"}),
    "filtered_max": Row("filtered_max", _SHORT),
    "authors": Row("baseline", _AUTHORS, example="authors_model.py"),
    "authors-filtered": Row("baseline", _AUTHORS | {"filter": "sum"}, example="authors_model.py --filter"),
    "hidden150": Row("hidden150", {}, "29.3 / 46.2"),
    "hidden150_filtered": Row("hidden150_filtered", {}, "44.3 / 59.2"),
    "glove300": Row("glove300", _SHORT, "38.6 / 52.1"),
    "end_lstm": Row("end_lstm", {}, "35.2 / 51.5"),
    "conv": Row("conv", _SMALL_VECTORS, "1.2 / 13.4 (dev)"),
    "conv-long": Row("conv", _SMALL_VECTORS | {"epochs": 80}),
    "bidaf": Row("bidaf", {}, "67.7 / 77.3 (dev)"),
    "conv-short": Row("conv", _SMALL_VECTORS | _SHORT),
    "conv-modelled": Row("conv", _SMALL_VECTORS | _SHORT | {"modelling_layers": 1}),
    "conv_multiwidth": Row("conv_multiwidth", _SMALL_VECTORS | _SHORT),
    "conv_pooled": Row("conv_pooled", _SMALL_VECTORS | _SHORT),
    "qrnn": Row("qrnn", _SMALL_VECTORS | _SHORT),
    "conv_deep": Row("conv_deep", {}),
    "fast": Row("fast", {}, seeds=(0, 1)),
    "best": Row("best", {}),
    "baseline-squad2": Row("baseline", _SHORT, dataset="squad2.0"),
}


def run_name(row: str, seed: int) -> str:
    """The run's folder, under both runs/ and results/."""
    return f"{row}-seed{seed}"
