"""The papers' models in PyTorch, written for speed: unpacked nn.LSTM, and one dropout mask a sequence."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.onnx_peer import exported_session
from qa.config import Config
from qa.preprocess.batching import Batch, Padding, sorted_batches


class Peer(nn.Module):
    """He, Sun and Chen's model or Miller's. Like most PyTorch BiDAFs, it lets the LSTMs read padding."""

    def __init__(self, config: Config, width: int) -> None:
        super().__init__()
        self.config, hidden = config, config.hidden
        if config.encoder == "lstm":
            self.position_weights = nn.Parameter(torch.ones(config.max_question))
            self.encoder = nn.LSTM(width, hidden, bidirectional=True, batch_first=True)
            self.question_encoder = self.encoder
            self.bilinear = nn.Linear(2 * hidden, 2 * hidden, bias=False)
            self.modelling = nn.LSTM(8 * hidden, hidden, bidirectional=True, batch_first=True)
            self.pointers = nn.ModuleList([nn.Linear(n * hidden, 2, bias=False) for n in (8, 2)])
        else:
            self.highway = nn.ModuleList([nn.Linear(width, 2 * width) for _ in range(config.highway_layers)])
            self.convolution = nn.Conv1d(width, hidden, config.filter_widths[0], padding=config.filter_widths[0] // 2)
            self.norms = nn.ModuleList([nn.BatchNorm1d(hidden, momentum=1 - config.batch_norm_decay) for _ in "hu"])
            self.trilinear = nn.Parameter(torch.full((3, hidden), hidden**-0.5))
            self.pointers = nn.ModuleList([nn.Linear(4 * hidden, 2, bias=False)])

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        context_mask, question_mask = batch["context"] > 0, batch["question"] > 0
        x, q = (functional.embedding(batch[name], batch["vectors"]) for name in ("context", "question"))
        if self.config.encoder == "lstm":
            cosines = functional.normalize(x, dim=-1) @ functional.normalize(q, dim=-1).transpose(1, 2)
            weights = self.position_weights[: q.shape[1]] * question_mask / question_mask.sum(1, keepdim=True)
            h = self._drop(self.encoder(x * (cosines @ weights[..., None]))[0])
            u = self._drop(self.question_encoder(q)[0])
            g = self._flow(h, u, h @ self.bilinear(u).transpose(1, 2), context_mask, question_mask)
            m = self._drop(self.modelling(g)[0])
            logits = self.pointers[0](self._drop(g)) + self.pointers[1](self._drop(m))
        else:
            h, u = self._convolve(x, context_mask, self.norms[0]), self._convolve(q, question_mask, self.norms[1])
            w_h, w_u, w_hu = self.trilinear
            scores = h @ (u * w_hu + w_h).transpose(1, 2) + (u @ w_u)[:, None]
            logits = self.pointers[0](self._drop(self._flow(h, u, scores, context_mask, question_mask)))
        return logits.transpose(1, 2).float().masked_fill(~context_mask[:, None], -1e30)

    def _convolve(self, x: Tensor, mask: Tensor, norm: nn.Module) -> Tensor:
        for layer in self.highway:
            transform, gate = layer(x).chunk(2, -1)
            x = x + gate.sigmoid() * (transform.relu() - x)
        y = self.convolution((x * mask[..., None]).transpose(1, 2)).transpose(1, 2)[:, 1:].relu()
        normalised = norm(y[mask])
        return self._drop(normalised.new_zeros(y.shape).index_put((mask,), normalised))

    @staticmethod
    def _flow(h: Tensor, u: Tensor, scores: Tensor, context_mask: Tensor, question_mask: Tensor) -> Tensor:
        scores = scores.masked_fill(~question_mask[:, None], -1e30)
        attended = scores.softmax(-1) @ u
        summary = scores.amax(-1).masked_fill(~context_mask, -1e30).softmax(-1)[:, None] @ h
        return torch.cat([h, attended, h * attended, h * summary], -1)

    def _drop(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        return x * functional.dropout(x.new_ones(len(x), 1, x.shape[2]), self.config.dropout)


class PeerRunner:
    """With several replicas, each is a thread that takes a share of the batch on one core."""

    def __init__(self, config: Config, width: int, bfloat16: bool, replicas: int) -> None:
        self.model, self.replicas, self._bfloat16 = Peer(config, width), replicas, bfloat16
        self._width, self._session = width, None
        self._weights = list(self.model.parameters())
        self._optimizer = torch.optim.Adam(self._weights, config.learning_rate, fused=True)
        self._map: Any = map
        if replicas > 1:
            torch.set_num_threads(1)
            self._map = ThreadPoolExecutor(replicas).map

    def train_step(self, shares: list[Batch]) -> float:
        self.model.train()
        losses, gradients = zip(*self._map(self._gradients, shares), strict=True)
        for weight, first, *others in zip(self._weights, *gradients, strict=True):
            weight.grad = (sum(others, first) / len(shares) if others else first).contiguous()
        nn.utils.clip_grad_norm_(self._weights, self.model.config.clip_norm)
        self._optimizer.step()
        return sum(losses) / len(shares)

    def _gradients(self, batch: Batch) -> tuple[float, tuple[Tensor, ...]]:
        tensors, penalty = _tensors(batch), self.model.config.norm_penalty
        with torch.autocast("cpu", torch.bfloat16, enabled=self._bfloat16):
            start, end = self.model(tensors).unbind(1)
        loss = functional.cross_entropy(start, tensors["spans"][:, 0].long())
        loss = loss + functional.cross_entropy(end, tensors["spans"][:, 1].long())
        if penalty:
            loss = loss + penalty * sum(weight.norm() for weight in self._weights)
        return loss.item(), torch.autograd.grad(loss, self._weights)

    def move_to_onnx(self, int8: bool) -> None:
        # The same work, but the quantiser fails on an LSTM whose weights are shared.
        self.model.question_encoder = nn.LSTM(
            self._width, self.model.config.hidden, bidirectional=True, batch_first=True
        )
        ids = torch.ones(2, 9, dtype=torch.long)
        example = {"vectors": torch.ones(3, self._width), "context": ids.int(), "question": ids[:, :4].int()}
        axes = {"vectors": [0], "context": [0, 1], "question": [0, 1]}
        self._session = exported_session(_ByPosition(self.model), example, axes, int8, self.replicas > 1)

    def batches(self, windows: np.ndarray, threads: int) -> list[np.ndarray]:
        return sorted_batches(windows, 1500 if self._session else 4000, threads)

    def padding(self, rows: int) -> Padding:
        return Padding()

    def logits(self, batch: Batch) -> Any:
        if self._session:
            return self._session.run(None, {name: batch[name] for name in ("vectors", "context", "question")})[0]
        if self.model.training:
            self.model.eval()
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=self._bfloat16):
            return self.model(_tensors(batch)).numpy()


class _ByPosition(nn.Module):
    def __init__(self, model: Peer) -> None:
        super().__init__()
        self.model = model

    def forward(self, vectors: Tensor, context: Tensor, question: Tensor) -> Tensor:
        return self.model({"vectors": vectors, "context": context, "question": question})


def _tensors(batch: Batch) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array) for name, array in batch.items()}
