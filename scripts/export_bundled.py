"""Write the bundled model's ONNX graphs. Run it after a change to how graphs are made.

Usage: python -m scripts.export_bundled
"""

from qa.answering.graphs import graph_file, networks, write_graphs
from qa.export import export_graphs
from qa.preprocess.sources import BUNDLED
from qa.process import tune_process
from qa.storage import read_model


def export_bundled() -> None:
    """Only the graphs that answer by default: the float32 ones would hold the weights a second time."""
    stored = read_model(BUNDLED)
    graphs = export_graphs(stored)
    write_graphs(BUNDLED, {name: graphs[name] for name in map(graph_file, networks(stored))})


if __name__ == "__main__":
    tune_process(training=False)
    export_bundled()
