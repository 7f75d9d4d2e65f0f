"""Weights on disk, as safetensors files with PyTorch's key names. Loading one runs no code."""

import json
import os
from typing import Any

import numpy as np

from ..files import FilePath, write_whole
from .contents import StateDict
from .module import Module

FORMAT_VERSION = 1
_VERSION_KEY = "tinygrad_edu_format"
_BUFFERS_KEY = "tinygrad_edu_buffers"


def save(module: Module, path: FilePath) -> None:
    """Write the module's `state_dict`. If that fails, a file already at `path` stays whole."""
    from safetensors.numpy import save as encode  # imported late, to keep our own import quick

    _require_module(module, "save")
    state = module.state_dict()
    arrays = {name: np.asarray(data, order="C") for name, data in state.items()}
    metadata = {_VERSION_KEY: str(FORMAT_VERSION)}
    if buffers := getattr(state, "buffers", None):
        metadata[_BUFFERS_KEY] = json.dumps(buffers)
    write_whole(path, encode(arrays, metadata=metadata))


def load(module: Module, path: FilePath) -> None:
    """Give the module the weights in a file, ours or PyTorch's. If that fails, nothing changes.

    The file holds numbers only, so build the module as it was built before it was saved.
    """
    from safetensors import SafetensorError, safe_open

    _require_module(module, "load")
    path = os.path.expanduser(path)
    open(path, "rb").close()  # Python says more clearly than safetensors why a path won't open
    try:
        with safe_open(path, framework="numpy") as file:
            # A file from PyTorch has no version, and the layout of our first.
            metadata = file.metadata() or {}
            version = metadata.get(_VERSION_KEY, "1")
            if version != str(FORMAT_VERSION):
                raise ValueError(
                    f"{path} has format version {version}, but this tinygrad_edu reads version "
                    f"{FORMAT_VERSION}. Upgrade tinygrad_edu."
                )
            names = file.keys()
            state = StateDict({name: _array(file, name, path) for name in names})
            state.buffers = json.loads(metadata.get(_BUFFERS_KEY, "{}"))
    except SafetensorError as error:
        raise ValueError(
            f"{path} is truncated, damaged or not a safetensors file ({error}). Copy or save it "
            "again; from PyTorch, use safetensors.torch.save_file and not torch.save."
        ) from error
    module.load_state_dict(state)


def _array(file: Any, name: str, path: str) -> np.ndarray:
    kind = file.get_slice(name).get_dtype()
    if kind.startswith(("BF", "F8", "F6_", "F4")):
        raise ValueError(
            f"{name!r} in {path} holds {kind} numbers, which NumPy does not have. "
            "In PyTorch, call .float() on the network before saving it."
        )
    return file.get_tensor(name)


def _require_module(module: object, verb: str) -> None:
    if not isinstance(module, Module):
        raise TypeError(
            f"{verb}(module, path) takes an nn.Module first, not a {type(module).__name__}. "
            "For a fitted model, pass model.network_, or pickle the whole model."
        )
