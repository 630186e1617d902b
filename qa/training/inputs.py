"""Everything that a run reads, loaded and checked before the first step, and the settings that follow from it."""

import sys
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import asdict

from qa.config import USUAL_MAX_ANSWER, Config, changed
from qa.migration import FIRST_BUNDLED_MODEL
from qa.preprocess.dataset import Dataset, load_dataset
from qa.preprocess.errors import InputError
from qa.preprocess.sources import Sources
from qa.preprocess.splits import usual_share, validation_split
from qa.preprocess.squad import Example, read_dataset, read_examples
from qa.preprocess.vectors import Vectors
from qa.storage import Description, StoredModel, read_model
from qa.training.plan import Plan

_ENOUGH_EXAMPLES_SEEN = 2400  # fine-tuning on fewer is still improving when it stops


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
            parts.append(f"{len(self.plan.left_out):,} left out ({self.plan.reasons()}); see left-out.jsonl")
        return ", ".join(parts)


def load_inputs(
    config: Config, sources: Sources, earlier: Description | None = None, subclass: str | None = None
) -> Inputs:
    """`earlier` describes the run that is being resumed, whose choices from the data stand."""
    start = read_model(sources.init_from) if sources.init_from else None
    origin = start.fingerprint if start else None
    if earlier and sources.init_from == "bundled" and origin != earlier.inputs.get("init_from") == FIRST_BUNDLED_MODEL:
        print("This run started from an earlier bundled model, so it keeps the settings that it has.", file=sys.stderr)
        config, start, origin = earlier.settings, None, FIRST_BUNDLED_MODEL
    paths = sources.training_paths()
    dev = read_examples(sources.dev_path()) if sources.has_dev() else []
    dataset = load_dataset(paths, sources.folder("cache"))
    usable = np.setdiff1d(np.arange(len(dataset.examples)), list(dataset.unusable)).astype(int)
    open_settings = [name for name in config.__struct_fields__ if getattr(config, name) is None]
    chosen = asdict(earlier.settings) if earlier else _from_the_data(config, dataset, len(usable), start)
    config = changed(config, **{name: chosen[name] for name in open_settings})

    held_out, validation_fingerprint = np.zeros(len(dataset.examples), bool), None
    if sources.validation_file:
        validation, validation_fingerprint = read_dataset(sources.validation_file, scorable=True)
    else:
        held_out[usable] = validation_split([dataset.examples[i] for i in usable], config.validation_share or 0)
        validation = [dataset.examples[index] for index in np.flatnonzero(held_out)]
    plan, names = Plan(config, dataset, ~held_out), ", ".join(map(str, paths))
    if 2 * len(plan.left_out) > len(dataset.examples):
        share = f"{len(plan.left_out):,} of {len(dataset.examples):,}"
        raise InputError(f"{names}: {share} examples are unusable ({plan.reasons()})")
    if not len(plan.windows):
        raise InputError(f"{names}: too few questions to hold any out. Add more, or give a validation_file.")

    same_vectors = start and start.config.vectors == config.vectors
    vectors = start.vectors if start and same_vectors else sources.vectors(config.vectors)
    if start and start.vectors.fingerprint != vectors.fingerprint:
        raise InputError(f"{sources.init_from} was trained with other vectors ({start.config.vectors})")
    fingerprints = {
        "train_file": dataset.fingerprint,
        "validation_file": validation_fingerprint,
        "vectors": vectors.fingerprint,
        "init_from": origin,
    }
    description = Description(settings=config, inputs=fingerprints, subclass=subclass)
    return Inputs(dataset, plan, validation, dev, vectors, start, description)


def _from_the_data(config: Config, dataset: Dataset, usable: int, start: StoredModel | None) -> dict[str, Any]:
    usual_limit = start and start.config.max_answer or USUAL_MAX_ANSWER
    return {
        "abstain": config.can_abstain or any(example.impossible for example in dataset.examples),
        "epochs": min(max(3, -(-_ENOUGH_EXAMPLES_SEEN // max(usable, 1))), 6),
        "max_answer": dataset.answer_limit(usual_limit),
        "validation_share": usual_share(usable),
    }
