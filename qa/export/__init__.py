"""From a stored model to its ONNX graphs. This needs TensorFlow; answering with the graphs does not."""

from collections.abc import Sequence
from functools import partial

import qa.answering.onnx_engine  # noqa: F401  (turns telemetry off before tf2onnx can import ONNX Runtime)
from qa.answering.graphs import MAIN, REREADER, sealed
from qa.preprocess.sources import BUNDLED
from qa.preprocess.squad import read_examples
from qa.storage import StoredModel

_SAMPLE = BUNDLED.parent / "sample-train.json", BUNDLED.parent / "sample-test.json"


def export_graphs(
    stored: StoredModel, pairs: Sequence[tuple[str, str]] = (), subclass: type | None = None
) -> dict[str, bytes]:
    """The graphs by file name. Shortcuts are fitted and judged on the package's sample and on any `pairs`."""
    from qa.export.rereader import rereader_graphs
    from qa.export.shortcuts import Trial, fastest_harmless
    from qa.export.tracing import traced_graph

    graph = traced_graph(stored, subclass)
    sample = [(example.question, example.context) for path in _SAMPLE for example in read_examples(path)]
    can_skip = stored.config.members > 1 and stored.config.can_abstain
    skipping = partial(traced_graph, stored, subclass, first_may_decide=True) if can_skip else None
    both = {MAIN: (graph, fastest_harmless(graph, Trial(graph, stored, [*sample, *pairs]), skipping))}
    if stored.config.rereader:
        both[REREADER] = rereader_graphs(stored, graph, [*sample, *pairs])
    graphs: dict[str, bytes] = {}
    for network, (exact, fast) in both.items():
        graphs |= sealed(stored, network, exact.SerializeToString(), fast.SerializeToString() if fast else None)
    return graphs
