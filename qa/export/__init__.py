"""From a stored model to its ONNX graphs. This needs TensorFlow; answering with the graphs does not."""

from collections.abc import Sequence

import qa.answering.onnx_engine  # noqa: F401  (turns telemetry off before tf2onnx can import ONNX Runtime)
from qa.answering.graphs import FLOAT32_GRAPH, GRAPH, sealed
from qa.preprocess.sources import BUNDLED
from qa.preprocess.squad import read_examples
from qa.storage import StoredModel

_SAMPLE = BUNDLED.parent / "sample-train.json", BUNDLED.parent / "sample-test.json"


def export_graphs(
    stored: StoredModel, pairs: Sequence[tuple[str, str]] = (), subclass: type | None = None
) -> dict[str, bytes]:
    """The graphs by file name. int8 is fitted and judged on the package's sample and on any `pairs`."""
    from qa.export.quantizing import quantized_if_harmless
    from qa.export.tracing import traced_graph

    graph = traced_graph(stored, subclass)
    sample = [(example.question, example.context) for path in _SAMPLE for example in read_examples(path)]
    quantized = quantized_if_harmless(graph, stored, [*sample, *pairs])
    graphs = {GRAPH: graph} if quantized is None else {GRAPH: quantized, FLOAT32_GRAPH: graph}
    return sealed({name: one.SerializeToString() for name, one in graphs.items()}, stored)
