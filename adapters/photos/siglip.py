"""Builds ONNX graphs of SigLIP's image and text encoders from the model's weights, so that PyTorch is not needed."""

import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from ebbtide.engine.space.columns import Array, FloatMatrix

type WeightLoader = Callable[[str], Array]  # returns a tensor of the checkpoint by name
type _TensorName = str  # identifies an input, a constant or a node's output in the graph

PATCH_SIDE_PIXELS = 16
TOKEN_SEQUENCE_LENGTH = 64
ENCODER_LAYER_COUNT = 12
ATTENTION_HEAD_COUNT = 12

_CHANNEL_COUNT = 3
_PIXEL_MIDPOINT = 127.5  # pixel values are centred on this and divided by it, which maps them to [-1, 1]
_LAYER_NORM_EPSILON = 1e-6
_POSITION_EMBEDDING_NAME = "embeddings.position_embedding.weight"

# Weights are quantised to seven bits, because eight bits overflow on a processor that has only AVX2.
_MAX_QUANTISED_WEIGHT = 64
_MIN_WEIGHT_RANGE = 1e-12  # avoids division by zero

_ONNX_IR_VERSION = 9
_ONNX_OPSET_VERSION = 18
_ONNX_RUNTIME_DOMAIN = "com.microsoft"  # of the operators that only ONNX Runtime provides
_OMITTED_INPUT = ""


class _GraphBuilder:
    """Accumulates the nodes of one encoder. Each `add_*` method returns the name of the tensor that it defines.

    Weight and layer names are relative to `encoder_name`. If `quantise` is false, no layer is quantised.
    """

    def __init__(self, weight_loader: WeightLoader, encoder_name: str, *, quantise: bool) -> None:
        self._weight_loader = weight_loader
        self._encoder_name = encoder_name
        self._quantise = quantise
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def load_weight(self, weight_name: str) -> Array:
        return np.asarray(self._weight_loader(f"{self._encoder_name}.{weight_name}"), np.float32)

    def add_node(self, operator: str, *inputs: _TensorName | Array, **attributes: Any) -> _TensorName:
        """Add an ONNX node. Each array among `inputs` becomes a constant of the graph."""
        input_names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output_name = f"t{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, input_names, [output_name], **attributes))
        return output_name

    def add_linear(
        self, tensor: _TensorName, weight: FloatMatrix, bias: Array, *, full_precision: bool = False
    ) -> _TensorName:
        """Add `tensor @ weight.T + bias`. With `full_precision`, `weight` is never quantised."""
        if full_precision or not self._quantise:
            product = self.add_node("MatMul", tensor, weight.T)
            return self.add_node("Add", product, bias)
        weight_ranges = np.maximum(np.abs(weight).max(axis=1), _MIN_WEIGHT_RANGE)
        scales = weight_ranges / _MAX_QUANTISED_WEIGHT
        quantised_weight = np.round(weight.T / scales).astype(np.int8)
        zero_point = _OMITTED_INPUT
        return self.add_node(
            "DynamicQuantizeMatMul", tensor, quantised_weight, scales, zero_point, bias, domain=_ONNX_RUNTIME_DOMAIN
        )

    def add_dense_layer(self, tensor: _TensorName, layer_name: str, *, full_precision: bool = False) -> _TensorName:
        weight = self.load_weight(f"{layer_name}.weight")
        bias = self.load_weight(f"{layer_name}.bias")
        return self.add_linear(tensor, weight, bias, full_precision=full_precision)

    def add_layer_norm(self, tensor: _TensorName, layer_name: str) -> _TensorName:
        weight = self.load_weight(f"{layer_name}.weight")
        bias = self.load_weight(f"{layer_name}.bias")
        return self.add_node("LayerNormalization", tensor, weight, bias, epsilon=_LAYER_NORM_EPSILON)

    def add_mlp(self, tensor: _TensorName, layer_name: str, *, full_precision: bool = False) -> _TensorName:
        hidden = self.add_dense_layer(tensor, f"{layer_name}.fc1", full_precision=full_precision)
        activated = self.add_node("FastGelu", hidden, domain=_ONNX_RUNTIME_DOMAIN)
        return self.add_dense_layer(activated, f"{layer_name}.fc2", full_precision=full_precision)

    def add_attention(self, queries: _TensorName | Array, keys: _TensorName, values: _TensorName) -> _TensorName:
        return self.add_node(
            "MultiHeadAttention", queries, keys, values, num_heads=ATTENTION_HEAD_COUNT, domain=_ONNX_RUNTIME_DOMAIN
        )

    def add_transformer_layers(self, hidden_states: _TensorName) -> _TensorName:
        """Add all encoder layers, each with self-attention and an MLP as residual blocks."""
        for layer_index in range(ENCODER_LAYER_COUNT):
            layer_name = f"encoder.layers.{layer_index}"
            attention_input = self.add_layer_norm(hidden_states, f"{layer_name}.layer_norm1")
            queries = self.add_dense_layer(attention_input, f"{layer_name}.self_attn.q_proj")
            keys = self.add_dense_layer(attention_input, f"{layer_name}.self_attn.k_proj")
            values = self.add_dense_layer(attention_input, f"{layer_name}.self_attn.v_proj")
            attended = self.add_attention(queries, keys, values)
            attention_output = self.add_dense_layer(attended, f"{layer_name}.self_attn.out_proj")
            hidden_states = self.add_node("Add", hidden_states, attention_output)

            mlp_input = self.add_layer_norm(hidden_states, f"{layer_name}.layer_norm2")
            mlp_output = self.add_mlp(mlp_input, f"{layer_name}.mlp")
            hidden_states = self.add_node("Add", hidden_states, mlp_output)
        return hidden_states

    def serialise_model(self, input_info: ValueInfoProto, embedding: _TensorName) -> bytes:
        """Make `embedding`, normalised to unit length, the graph's output, and return the serialised model."""
        unit_embedding = self.add_node("LpNormalization", embedding)
        output_info = helper.make_tensor_value_info(unit_embedding, TensorProto.FLOAT, shape=None)
        graph = helper.make_graph(self._nodes, self._encoder_name, [input_info], [output_info], self._constants)
        opsets = [helper.make_opsetid("", _ONNX_OPSET_VERSION), helper.make_opsetid(_ONNX_RUNTIME_DOMAIN, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_ONNX_IR_VERSION)
        return bytes(model.SerializeToString())

    def _add_constant(self, values: Array) -> _TensorName:
        constant_name = f"c{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.ascontiguousarray(values), constant_name))
        return constant_name


def build_image_encoder(weight_loader: WeightLoader, side_pixels: int, *, quantise: bool = True) -> bytes:
    """Return an ONNX model that maps the input "pixels", a square of RGB bytes, to a unit vector.

    The model was trained on a side of 224 pixels. A smaller `side_pixels` makes it faster.
    """
    builder = _GraphBuilder(weight_loader, "vision_model", quantise=quantise)
    patch_embeddings = _add_patch_embedding(builder, "pixels", patches_per_side=side_pixels // PATCH_SIDE_PIXELS)
    hidden_states = builder.add_transformer_layers(patch_embeddings)
    hidden_states = builder.add_layer_norm(hidden_states, "post_layernorm")
    embedding = _add_attention_pooling(builder, hidden_states)
    input_info = helper.make_tensor_value_info("pixels", TensorProto.UINT8, [side_pixels, side_pixels, _CHANNEL_COUNT])
    return builder.serialise_model(input_info, embedding)


def build_text_encoder(weight_loader: WeightLoader) -> bytes:
    """Return an ONNX model that maps the input "tokens", rows of `TOKEN_SEQUENCE_LENGTH` token IDs, to unit vectors.

    It is not quantised, because it runs only once for each prompt.
    """
    builder = _GraphBuilder(weight_loader, "text_model", quantise=False)
    token_embeddings = builder.add_node("Gather", builder.load_weight("embeddings.token_embedding.weight"), "tokens")
    hidden_states = builder.add_node("Add", token_embeddings, builder.load_weight(_POSITION_EMBEDDING_NAME))
    hidden_states = builder.add_transformer_layers(hidden_states)
    hidden_states = builder.add_layer_norm(hidden_states, "final_layer_norm")
    last_token_state = builder.add_node("Gather", hidden_states, np.array([-1]), axis=1)
    embedding = builder.add_dense_layer(last_token_state, "head")
    input_info = helper.make_tensor_value_info("tokens", TensorProto.INT64, ["texts", TOKEN_SEQUENCE_LENGTH])
    return builder.serialise_model(input_info, embedding)


def _add_patch_embedding(builder: _GraphBuilder, pixels: _TensorName, patches_per_side: int) -> _TensorName:
    """Add the nodes that split `pixels` into patches, project each patch, and add its position embedding."""
    float_pixels = builder.add_node("Cast", pixels, to=TensorProto.FLOAT)
    centred_pixels = builder.add_node("Sub", float_pixels, np.array([_PIXEL_MIDPOINT], np.float32))
    grid_shape = [patches_per_side, PATCH_SIDE_PIXELS, patches_per_side, PATCH_SIDE_PIXELS, _CHANNEL_COUNT]
    patch_grid = builder.add_node("Reshape", centred_pixels, np.array(grid_shape))
    # The resulting axes are patch row, patch column, channel, pixel row and pixel column.
    patches = builder.add_node("Transpose", patch_grid, perm=[0, 2, 4, 1, 3])
    flat_patches = builder.add_node("Reshape", patches, np.array([1, patches_per_side**2, -1]))

    kernel = builder.load_weight("embeddings.patch_embedding.weight")
    weight = kernel.reshape(len(kernel), -1) / _PIXEL_MIDPOINT
    position_embeddings = _resize_position_embeddings(builder.load_weight(_POSITION_EMBEDDING_NAME), patches_per_side)
    bias = builder.load_weight("embeddings.patch_embedding.bias") + position_embeddings
    return builder.add_linear(flat_patches, weight, bias, full_precision=True)


def _resize_position_embeddings(embeddings: FloatMatrix, patches_per_side: int) -> FloatMatrix:
    """Interpolate `embeddings`, one row for each patch of a square grid, to a grid with `patches_per_side`."""
    original_side = math.isqrt(len(embeddings))
    grids_by_dimension = embeddings.T.reshape(-1, original_side, original_side).copy()
    target_size = (patches_per_side, patches_per_side)
    resized_grids = [cv2.resize(grid, target_size, interpolation=cv2.INTER_CUBIC) for grid in grids_by_dimension]
    return np.stack([grid.ravel() for grid in resized_grids], axis=1)


def _add_attention_pooling(builder: _GraphBuilder, hidden_states: _TensorName) -> _TensorName:
    """Add the pooling head, in which one learnt query attends to all patches."""
    query_weight, key_weight, value_weight = np.split(builder.load_weight("head.attention.in_proj_weight"), 3)
    query_bias, key_bias, value_bias = np.split(builder.load_weight("head.attention.in_proj_bias"), 3)
    query = builder.load_weight("head.probe") @ query_weight.T + query_bias
    keys = builder.add_linear(hidden_states, key_weight, key_bias)
    values = builder.add_linear(hidden_states, value_weight, value_bias)
    attended = builder.add_attention(query, keys, values)
    pooled = builder.add_dense_layer(attended, "head.attention.out_proj", full_precision=True)

    mlp_input = builder.add_layer_norm(pooled, "head.layernorm")
    mlp_output = builder.add_mlp(mlp_input, "head.mlp", full_precision=True)
    return builder.add_node("Add", pooled, mlp_output)
