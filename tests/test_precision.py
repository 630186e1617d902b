"""What `--precision=auto` chooses on a processor that has bfloat16."""

import pytest

import qa
from qa import model
from qa.config import Runtime


@pytest.mark.parametrize(("preset", "dtype"), [("baseline", "bfloat16"), ("conv", "float32"), ("qrnn", "float32")])
def test_only_lstms_take_bfloat16_unasked(preset, dtype, monkeypatch):
    monkeypatch.setattr(model, "has_bfloat16", lambda: True)
    assert model.build_model(qa.preset(preset), 8, Runtime()).compute_dtype == dtype
