"""A model's variables under stable names. These names are the stored format; Keras's own change between processes."""

from collections.abc import Iterator, Mapping, Sized
from typing import Any

import keras
import numpy as np

from qa.preprocess.errors import InputError


def named_variables(layer: keras.Layer) -> dict[str, keras.Variable]:
    """Every weight and random state, under its path of attributes, such as `attention.similarity.kernel`."""
    wanted = {id(variable) for variable in layer.variables} - {id(variable) for variable in layer.metrics_variables}
    return {path.removeprefix("."): variable for path, variable in _walk(layer, "", set()) if id(variable) in wanted}


def named_weights(layer: keras.Layer) -> dict[str, keras.Variable]:
    weights = {id(weight) for weight in layer.weights}
    return {name: variable for name, variable in named_variables(layer).items() if id(variable) in weights}


def get_arrays(model: keras.Layer) -> dict[str, np.ndarray]:
    return {name: weight.numpy() for name, weight in named_weights(model).items()}


def assign(variables: Mapping[str, keras.Variable], arrays: Mapping[str, np.ndarray]) -> None:
    """Give each variable its array. The two must match in their names and shapes."""
    for name in sorted(variables.keys() | arrays.keys()):
        if name not in variables or name not in arrays or tuple(variables[name].shape) != arrays[name].shape:
            raise InputError(f"The stored weights do not fit the model and its settings, starting at {name}")
    for name, variable in variables.items():
        variable.assign(np.array(arrays[name], variable.dtype))


def _walk(value: Any, path: str, seen: set[int]) -> Iterator[tuple[str, keras.Variable]]:
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, keras.Variable):
        yield path, value
    for name, member in _members(value):
        yield from _walk(member, f"{path}.{name}", seen)


def _members(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, keras.Layer | keras.random.SeedGenerator):
        # Keras's private collections hold everything again, so they name only what no attribute does.
        attributes = sorted(vars(value).items(), key=lambda item: item[0][0] == "_" and isinstance(item[1], Sized))
        return [(name.lstrip("_"), member) for name, member in attributes]
    if isinstance(value, list | tuple):
        # Layers without weights are numbered last, so that adding or moving dropout renames nothing.
        return list(enumerate(sorted(value, key=lambda member: isinstance(member, keras.Layer) and not member.weights)))
    return list(value.items()) if isinstance(value, dict) else []
