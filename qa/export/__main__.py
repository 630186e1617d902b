"""Export in a process of its own, for qa.answering.graphs: FOLDER FINGERPRINT in, the packed graphs out."""

import sys

import msgspec

from qa.export import export_graphs
from qa.preprocess.errors import InputError
from qa.process import tune_process
from qa.storage import read_model

folder, fingerprint = sys.argv[1:]
try:
    stored = read_model(folder)
    if stored.fingerprint != fingerprint:
        raise InputError("Training has just replaced its weights; try again.")
    tune_process(training=False)
    sys.stdout.buffer.write(msgspec.msgpack.encode(export_graphs(stored)))
except InputError as error:
    sys.exit(str(error))
