"""Checkpoints of the authors' Keras AcT: HDF5 files of weights alone, or of a whole model."""

import io
from typing import NamedTuple

import h5py
import numpy as np

from harbatch.errors import UsageError

_LAYER = ("query", "key", "value", "mix", "widen", "narrow", "attention_norm", "output_norm")


class Checkpoint(NamedTuple):
    weights: dict[str, np.ndarray]  # by their names in `ActionTransformer`
    layers: int


def read(uri: str, data: bytes) -> Checkpoint:
    try:
        with h5py.File(io.BytesIO(data)) as file:
            root = file.get("model_weights", file)
            layers = [root[name] for name in root.attrs["layer_names"]]
            arrays = [
                np.array(layer[name], np.float32)
                for layer in layers
                for name in layer.attrs["weight_names"]
            ]
        return from_arrays(arrays)
    except (OSError, KeyError, ValueError, IndexError):
        raise UsageError(f"{uri} is not a Keras .h5 checkpoint of an Action Transformer.") from None


def from_arrays(arrays: list[np.ndarray]) -> Checkpoint:
    """`arrays` are in the order in which Keras lists a model's weights. Names vary with history."""

    def pairs(*modules: str) -> list[str]:
        return [f"{module}.{part}" for module in modules for part in ("weight", "bias")]

    first = [
        *(pairs("blend") if arrays[0].ndim == 4 else []),
        *pairs("embed"),
        "class_token",
        "positions",
    ]
    layers = (len(arrays) - len(first) - 4) // len(pairs(*_LAYER))
    names = [
        *first,
        *pairs(*(f"layers.{n}.{part}" for n in range(layers) for part in _LAYER)),
        *pairs("hidden", "classify"),
    ]
    weights = dict(zip(names, arrays, strict=True))
    for name, array in weights.items():
        if name.endswith("weight"):  # Keras has the output axis last
            weights[name] = np.ascontiguousarray(
                array.transpose(3, 2, 0, 1) if array.ndim == 4 else array.T
            )
    return Checkpoint(weights, layers)
