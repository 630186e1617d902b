"""The filtered model on stock Keras layers, padded to fixed lengths as in the paper."""

import keras
from keras import layers, ops

from qa.config import Config
from qa.preprocess.batching import Batch


class StockModel(keras.Model):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.position_weights = self.add_weight((config.max_question,), "ones")
        self.encoder, self.modelling = (
            layers.Bidirectional(layers.LSTM(config.hidden, return_sequences=True)) for _ in range(2)
        )
        self.bilinear = layers.Dense(2 * config.hidden, use_bias=False)
        self.dropout = layers.SpatialDropout1D(config.dropout)
        self.pointer = layers.Dense(2, use_bias=False)

    def call(self, inputs, training=False):
        x, q, context_mask, question_mask = inputs
        real = ops.cast(question_mask, x.dtype)
        cosines = ops.einsum("btd,bjd->btj", ops.normalize(x), ops.normalize(q))
        relevancy = ops.einsum("btj,bj->bt", cosines, self.position_weights * real / ops.sum(real, 1, keepdims=True))
        h = self.encoder(x * relevancy[..., None], mask=context_mask, training=training)
        u = self.encoder(q, mask=question_mask, training=training)
        h, u = self.dropout(h, training=training), self.dropout(u, training=training)
        scores = ops.where(question_mask[:, None], ops.einsum("btd,bjd->btj", h, self.bilinear(u)), -1e30)
        attended = ops.matmul(ops.softmax(scores), u)
        summary = ops.matmul(ops.softmax(ops.where(context_mask, ops.max(scores, -1), -1e30))[:, None], h)
        g = ops.concatenate([h, attended, h * attended, h * summary], -1)
        m = self.dropout(self.modelling(g, mask=context_mask, training=training), training=training)
        logits = self.pointer(self.dropout(ops.concatenate([g, m], -1), training=training))
        return ops.where(context_mask[:, None], ops.transpose(logits, (0, 2, 1)), -1e30)


class StockRunner:
    def __init__(self, config: Config, bfloat16: bool) -> None:
        keras.config.set_dtype_policy("mixed_bfloat16" if bfloat16 else "float32")
        self.model = StockModel(config)
        self.model.compile(
            keras.optimizers.Adam(config.learning_rate, global_clipnorm=config.clip_norm),
            keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        )

    def train_step(self, batch: Batch) -> float:
        ids = batch["context"], batch["question"]
        inputs = (*(batch["vectors"][rows] for rows in ids), *(rows > 0 for rows in ids))
        return self.model.train_on_batch(inputs, batch["spans"])
