"""Write the bundled model's ONNX graph. Run it after a change to its weights, or to how graphs are made.

Usage: python -m scripts.export_bundled
"""

from qa.answering.graphs import GRAPH
from qa.export import export_graphs
from qa.preprocess.files import write_bytes
from qa.preprocess.sources import BUNDLED
from qa.process import tune_process
from qa.storage import read_model

if __name__ == "__main__":
    tune_process(training=False)
    write_bytes(BUNDLED / GRAPH, export_graphs(read_model("bundled"))[GRAPH])
