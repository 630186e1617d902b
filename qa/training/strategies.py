"""The tf.distribute strategy for this machine or cluster."""

import os
from typing import Any

import tensorflow as tf

from qa.backend import has_gpu
from qa.preprocess.errors import InputError


def choose_strategy(name: str, batch_size: int) -> Any:
    if name == "multi_worker":
        return _cluster()
    devices = tf.config.list_logical_devices("GPU" if has_gpu() else "CPU")[:batch_size]
    if name == "single" or len(devices) == 1:
        return tf.distribute.get_strategy()
    if has_gpu():
        return tf.distribute.MirroredStrategy(devices)
    # Cores share their memory, so one copy of the weights serves them all and is updated once.
    return tf.distribute.experimental.CentralStorageStrategy([device.name for device in devices], devices[0].name)


def _cluster() -> Any:
    if "TF_CONFIG" not in os.environ:
        raise InputError("strategy=multi_worker needs the environment variable TF_CONFIG")
    try:
        task = tf.distribute.cluster_resolver.TFConfigClusterResolver().task_type
        if task not in ("chief", "worker"):  # TensorFlow would run it as a cluster of its own, with a second chief
            raise ValueError(f"its task must be a chief or a worker, not {task!r}. The chief validates.")
        return tf.distribute.MultiWorkerMirroredStrategy()
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"TF_CONFIG does not describe a task in a cluster: {error}") from None
