"""An ensemble in which the other members read only the windows that the first is unsure of."""

import math
from collections.abc import Callable, Mapping, Sequence

from keras import ops

from qa.backend import Tensor, take

Member = Callable[[Mapping[str, Tensor]], Tensor]

_SURE = math.log(0.5)  # of one span, or of no answer: likelier than all else together
_BY_TOKEN, _BY_EXAMPLE = ("context", "context_features"), ("question", "question_features")


def with_second_opinions(first: Member, others: Sequence[Member], inputs: Mapping[str, Tensor]) -> Tensor:
    """Logits [B, 2, T], from members that can abstain. A row's result does not depend on the other rows."""
    logits = first(inputs)
    log_chances = ops.log_softmax(ops.pad(logits, [(0, 0), (0, 0), (1, 0)]))
    answer, none = ops.sum(ops.max(log_chances[:, :, 1:], 2), 1), ops.sum(log_chances[:, :, 0], 1)
    unsure = ops.cast(ops.maximum(answer, none) < _SURE, "int32")  # B

    # A batch cannot be empty, so if every row is sure, two tokens of the first row stand in.
    nothing, steps = 1 - ops.max(unsure), ops.shape(logits)[2]
    rows = ops.nonzero(ops.concatenate([unsure[:1] + nothing, unsure[1:]]))[0]
    read = steps - nothing * ops.maximum(steps - 2, 0)
    some = {name: take(inputs[name], rows) for name in _BY_TOKEN + _BY_EXAMPLE if name in inputs}
    some |= {name: some[name][:, :read] for name in _BY_TOKEN if name in some}
    second, *more = (member({**inputs, **some}) for member in others)
    opinions = ops.pad(sum(more, second), [(0, 0), (0, 0), (0, steps - read)])
    mean = (logits + take(opinions, ops.maximum(ops.cumsum(unsure) - 1, 0))) / (1 + len(others))
    return ops.where(ops.reshape(unsure, (-1, 1, 1)) > 0, mean, logits)
