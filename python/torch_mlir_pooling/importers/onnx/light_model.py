"""A model with its weights set aside, since the tools of the `onnx` package copy it many times."""

import math
from dataclasses import dataclass

from onnx import ModelProto, TensorProto, helper

# Shape inference never looks into a larger tensor.
MOST_SHAPE_TENSOR_ELEMENTS = 256
# From this version of the format on, an initializer need not be an input as well.
_PLAIN_INITIALIZERS = 4


@dataclass
class LightModel:
    # It takes each weight as an input.
    proto: ModelProto
    weights: dict[str, TensorProto]

    @staticmethod
    def copy_of(model: ModelProto) -> "LightModel":
        graph = model.graph
        stored = {tensor.name for tensor in graph.initializer}
        stored.update(sparse.values.name for sparse in graph.sparse_initializer)
        bare = helper.make_graph(
            graph.node,
            graph.name or "main",
            [info for info in graph.input if info.name not in stored],
            graph.output,
            value_info=graph.value_info,
            sparse_initializer=graph.sparse_initializer,
        )
        proto = helper.make_model(
            bare,
            ir_version=max(model.ir_version, _PLAIN_INITIALIZERS),
            opset_imports=model.opset_import,
            functions=model.functions,
        )
        light = LightModel(proto, {})
        for tensor in graph.initializer:
            light.store(tensor)
        return light

    def store(self, tensor: TensorProto) -> None:
        if math.prod(tensor.dims) > MOST_SHAPE_TENSOR_ELEMENTS and tensor.HasField("raw_data"):
            self.weights[tensor.name] = tensor
            info = helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
            self.proto.graph.input.append(info)
        else:
            self.proto.graph.initializer.append(tensor)

    def whole(self) -> ModelProto:
        """Put the weights back, for good."""
        graph = self.proto.graph
        inputs = [info for info in graph.input if info.name not in self.weights]
        graph.ClearField("input")
        graph.input.extend(inputs)
        for tensor in self.weights.values():
            graph.initializer.add().CopyFrom(tensor)
        return self.proto
