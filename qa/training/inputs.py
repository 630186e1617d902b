"""Everything that a run reads, loaded and checked before the first step."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from qa.config import Config
from qa.preprocess.dataset import Dataset, load_dataset
from qa.preprocess.errors import InputError
from qa.preprocess.files import digest
from qa.preprocess.sources import Sources
from qa.preprocess.splits import validation_split
from qa.preprocess.squad import Example, read_examples, read_scorable
from qa.preprocess.vectors import Vectors
from qa.storage import Description, StoredModel, read_model
from qa.training.plan import Plan


class Inputs(NamedTuple):
    dataset: Dataset
    plan: Plan
    validation: list[Example]
    dev: list[Example]
    vectors: Vectors
    start: StoredModel | None
    description: Description

    def summary(self) -> str:
        parts = [f"{len(self.plan.windows):,} training examples", f"{len(self.validation):,} for validation"]
        if self.dataset.repaired:
            parts.append(f"{self.dataset.repaired:,} answer offsets repaired")
        if self.plan.left_out:
            parts.append(f"{len(self.plan.left_out):,} left out ({_reasons(self.plan)}); see left-out.jsonl")
        return ", ".join(parts)


def load_inputs(config: Config, sources: Sources) -> Inputs:
    start = read_model(sources.init_from) if sources.init_from else None
    train_file = sources.training_path()
    dev = read_examples(sources.dev_path()) if sources.dev_file or not sources.train_file else []
    dataset = load_dataset(train_file, sources.folder("cache"))

    held_out = np.zeros(len(dataset.examples), bool)
    if sources.validation_file:
        validation = read_scorable(sources.validation_file)
    else:
        usable = np.flatnonzero(dataset.spans[:, 0] >= 0)
        held_out[usable] = validation_split([dataset.examples[index] for index in usable], config.validation_share)
        validation = [dataset.examples[index] for index in np.flatnonzero(held_out)]
    plan = Plan(config, dataset, ~held_out)
    if 2 * len(plan.left_out) > len(dataset.examples):
        share = f"{len(plan.left_out):,} of {len(dataset.examples):,}"
        raise InputError(f"{train_file}: {share} examples are unusable ({_reasons(plan)})")
    if not len(plan.windows):
        raise InputError(f"{train_file}: too few questions to hold any out. Add more, or give a validation_file.")

    same_vectors = start and start.config.vectors == config.vectors
    vectors = start.vectors if start and same_vectors else sources.vectors(config.vectors)
    if start and start.vectors.fingerprint != vectors.fingerprint:
        raise InputError(f"{sources.init_from} was trained with other vectors ({start.config.vectors})")
    fingerprints = {
        "train_file": dataset.fingerprint,
        "validation_file": digest(sources.validation_file) if sources.validation_file else None,
        "vectors": vectors.fingerprint,
        "init_from": start.fingerprint if start else None,
    }
    return Inputs(dataset, plan, validation, dev, vectors, start, Description(settings=config, inputs=fingerprints))


def _reasons(plan: Plan) -> str:
    example = {reason: key for key, reason in reversed(plan.left_out.items())}
    counts = Counter(plan.left_out.values())
    return "; ".join(f"{count:,} where {reason}, such as {example[reason]!r}" for reason, count in counts.items())
