"""Run folders of format 1 open, and resume to the same end.

Each folder in format1/ was written by release 0.1.0, and stopped by a signal two steps into its second epoch.
Its expected.json holds that release's logits for three questions, and the loss with which it finished the run.
"""

import json
import shutil

import numpy as np
import pytest
from support import KERAS, ROOT, SAMPLE_TEST, SAMPLE_TRAIN, SINGLE

import qa
from qa.preprocess.squad import read_examples
from qa.storage import read_model

FIXTURES = ROOT / "tests" / "format1"
PAIRS = [(example.question, example.context) for example in read_examples(SAMPLE_TEST)][::7]
RUNS = "filtered", "conv", "bidaf", "fast", "mixed-plain", "mixed-residual"


def expected(name):
    return json.loads((FIXTURES / name / "expected.json").read_text())


def logits(folder, runtime):
    return np.concatenate([passage.logits for passage in qa.load(folder, runtime=runtime).read(PAIRS)], 1)


@pytest.fixture
def resume(tmp_path, cache, no_export):
    def call(name, damage=None):
        folder = shutil.copytree(FIXTURES / name, tmp_path / name)
        if damage:
            (folder / damage).unlink()
        config = qa.preset(
            expected(name)["preset"], **expected(name)["changes"] | {"vectors": FIXTURES / "vectors.txt"}
        )
        qa.train(config, folder, runtime=SINGLE, train_file=SAMPLE_TRAIN, cache_dir=cache)
        return folder

    return call


@pytest.mark.parametrize("name", RUNS)
def test_the_logits_are_the_same(name):
    np.testing.assert_allclose(logits(FIXTURES / name, KERAS), expected(name)["logits"], atol=1e-5)


def test_a_graph_is_made_on_first_use_and_the_folder_is_left_alone(capsys):
    before = {path: path.read_bytes() for path in (FIXTURES / "filtered").iterdir()}
    for _ in range(2):
        np.testing.assert_allclose(logits(FIXTURES / "filtered", SINGLE), expected("filtered")["logits"], atol=1e-5)
    assert capsys.readouterr().err.count("This happens once") == 1
    assert before == {path: path.read_bytes() for path in (FIXTURES / "filtered").iterdir()}


@pytest.mark.parametrize("name", RUNS[:5])
def test_a_run_resumes_from_mid_epoch(name, resume):
    """The last step's loss depends on the step before it, and so on all of the optimiser's state."""
    folder = resume(name)
    last = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])
    assert (last["step"], last["loss"]) == (8, pytest.approx(expected(name)["final_loss"], abs=1e-5))
    assert json.loads((folder / "config.json").read_text())["format_version"] == 2
    assert read_model(folder).weights.keys() == read_model(FIXTURES / name).weights.keys()


def test_a_lost_model_that_cannot_be_restored_is_reported(resume):
    with pytest.raises(qa.InputError, match="model.safetensors is missing or damaged"):
        resume("conv", damage="model.safetensors")


def test_a_run_that_the_first_bundled_model_started_resumes_by_the_same_command(tmp_path, cache, no_export):
    folder = shutil.copytree(FIXTURES / "fast", tmp_path / "run")
    content = json.loads((folder / "config.json").read_text())
    content["inputs"]["init_from"] = "13e00c597910295c498f3788680bbcdc"
    content["settings"]["vectors"] = str(FIXTURES / "vectors.txt")
    (folder / "config.json").write_text(json.dumps(content))
    sources = {"train_file": SAMPLE_TRAIN, "init_from": "bundled", "cache_dir": cache}
    qa.train(qa.fine_tuning("bundled"), folder, runtime=SINGLE, **sources)
    last = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])
    assert (last["step"], last["loss"]) == (8, pytest.approx(expected("fast")["final_loss"], abs=1e-5))
