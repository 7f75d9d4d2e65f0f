"""Check that saved weights pass between tinygrad_edu and PyTorch, both ways, with equal outputs."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from tinygrad_edu import nn


def network(library, dtype):
    def linear(inputs, outputs, **options):
        return library.Linear(inputs, outputs, dtype=dtype, **options)

    return library.Sequential(
        linear(5, 8), library.ReLU(), linear(8, 8, bias=False), library.Tanh(), linear(8, 3)
    )


def difference(ours, theirs, x):
    return abs(ours(x).data - theirs(torch.from_numpy(x)).detach().numpy()).max()


def main(path):
    for name, tolerance in (("float64", 1e-14), ("float32", 1e-6)):
        x = np.random.default_rng(0).normal(size=(100, 5)).astype(name)
        for direction in ("to PyTorch", "from PyTorch"):
            ours, theirs = network(nn, name), network(torch.nn, getattr(torch, name))
            before = difference(ours, theirs, x)
            if direction == "to PyTorch":
                nn.save(ours, path)
                theirs.load_state_dict(load_file(path))
            else:
                save_file(theirs.state_dict(), path)
                nn.load(ours, path)
            after = difference(ours, theirs, x)
            print(f"{name} {direction:13} outputs differed by {before:.1e}, now by {after:.1e}")
            assert after < tolerance < before


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder) / "net.safetensors")
