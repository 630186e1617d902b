"""A PyTorch module on ONNX Runtime, as its users would put it there: exported, and with dynamic int8 if asked."""

import logging
import tempfile
from pathlib import Path

import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic

from qa.process import core_count


def exported_session(
    module: torch.nn.Module, example: dict[str, torch.Tensor], axes: dict[str, list[int]], int8: bool, replicas: bool
) -> onnxruntime.InferenceSession:
    """`axes` lists each input's axes that vary. With `replicas`, the caller brings a thread for each core."""
    logging.getLogger().setLevel(logging.ERROR)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1 if replicas else core_count(), 3
    with tempfile.TemporaryDirectory() as scratch:
        path, arguments = Path(scratch) / "peer.onnx", tuple(example.values())
        torch.onnx.export(module.eval(), arguments, path, input_names=list(example), dynamic_axes=axes, dynamo=False)
        if int8:
            products = ["MatMul", "LSTM"]
            quantize_dynamic(path, path, op_types_to_quantize=products, per_channel=True, reduce_range=_saturates())
        return onnxruntime.InferenceSession(path, options)


def _saturates() -> bool:
    """Without VNNI, x86 sums pairs of products in 16 bits. Weights of 8 bits overflow that, and 7 are as fast."""
    cpu = torch.cpu.get_capabilities()
    return cpu["architecture"] == "x86_64" and not (cpu["avx_vnni"] or cpu["avx512_vnni"])
