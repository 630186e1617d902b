"""DistilBERT on ONNX Runtime with per-channel int8, text in to text out, one unpadded passage at a time."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from benchmarks.onnx_peer import exported_session
from qa.answering.decoding import Answer
from qa.process import core_count

MODEL = "distilbert/distilbert-base-cased-distilled-squad"
_MAX_ANSWER = 30


class _Logits(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModelForQuestionAnswering.from_pretrained(MODEL, attn_implementation="eager")

    def forward(self, pieces: torch.Tensor) -> torch.Tensor:
        output = self.model(input_ids=pieces)
        return torch.cat([output.start_logits, output.end_logits])


class BertReader:
    """With `replicas`, each core takes its own questions. Without, all cores work on each."""

    def __init__(self, replicas: bool) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(MODEL).backend_tokenizer
        self.tokenizer.enable_truncation(512, stride=128, strategy="only_second")
        example = {"pieces": torch.ones(1, 20, dtype=torch.long)}
        self.session = exported_session(_Logits(), example, {"pieces": [1]}, int8=True, replicas=replicas)
        self._map = ThreadPoolExecutor(core_count()).map if replicas else map

    def answer_many(self, pairs: Sequence[tuple[str, str]]) -> list[Answer]:
        return list(self._map(self._answer, pairs))

    def _answer(self, pair: tuple[str, str]) -> Answer:
        encoding, candidates = self.tokenizer.encode(*pair), []
        for window in encoding, *encoding.overflowing:
            inside = np.array([sequence == 1 for sequence in window.sequence_ids])
            start, end = self.session.run(None, {"pieces": np.array([window.ids])})[0][:, inside]
            length = np.arange(len(end)) - np.arange(len(start))[:, None]
            sums = np.where((length >= 0) & (length < _MAX_ANSWER), start[:, None] + end, -np.inf)
            (first, last), offsets = np.unravel_index(sums.argmax(), sums.shape), np.array(window.offsets)[inside]
            candidates.append((sums.max(), offsets[first, 0], offsets[last, 1]))
        logit, start, end = max(candidates)
        return Answer(pair[1][start:end], start, end, logit)
