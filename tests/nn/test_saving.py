import os
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

from tinygrad_edu import Tensor, Value, nn

FORMAT_1 = Path(__file__).with_name("format_1.safetensors")


def layers(seed, hidden=2, dtype=None):
    return nn.Sequential(
        nn.Linear(2, hidden, dtype=dtype, rng=seed),
        nn.Sigmoid(),
        nn.Linear(hidden, 2, dtype=dtype, rng=seed + 100),
        nn.Sigmoid(),
    )


class Mixed(nn.Module):
    def __init__(self, seed):
        self.gain = Value(seed + 0.1)
        self.frozen = Tensor(np.arange(6.0).reshape(2, 3) + seed)
        self.parts = [nn.Linear(3, 3, rng=seed)] * 2


def bits(module):
    return {name: (a.dtype, a.shape, a.tobytes()) for name, a in module.state_dict().items()}


@pytest.fixture
def path(tmp_path):
    nn.save(layers(0), tmp_path / "net.safetensors")
    return tmp_path / "net.safetensors"


def refused(path, message, module=None):
    module = module or layers(1)
    before = bits(module)
    with pytest.raises(ValueError, match=message):
        nn.load(module, path)
    assert bits(module) == before


@pytest.mark.parametrize(
    "make",
    [layers, lambda s: layers(s, dtype=np.float32), lambda s: nn.MLP(2, [3, 1], rng=s), Mixed],
    ids=["float64", "float32", "Values", "mixed"],
)
def test_a_round_trip_keeps_every_bit(make, path):
    saved, loaded = make(0), make(1)
    parameters = loaded.parameters()
    assert bits(saved) != bits(loaded)
    nn.save(saved, str(path))
    nn.load(loaded, path)
    assert bits(saved) == bits(loaded)
    assert all(a is b for a, b in zip(parameters, loaded.parameters(), strict=True))


def test_a_weight_in_column_order_is_saved_in_row_order(path):
    saved, loaded = nn.Linear(3, 2), nn.Linear(3, 2)
    saved.weight.assign(np.arange(6.0).reshape(3, 2).T)
    nn.save(saved, path)
    nn.load(loaded, path)
    assert loaded.weight.tolist() == [[0, 2, 4], [1, 3, 5]]


def test_the_kept_file_of_format_1_is_mazurs_network():
    net = layers(0)
    nn.load(net, FORMAT_1)
    np.testing.assert_allclose(net([0.05, 0.10]).data, [0.751365070, 0.772928465], atol=1e-9)


def test_a_file_has_pytorchs_names_and_shapes_and_a_version(path):
    nn.save(layers(0, hidden=5), path)
    with safe_open(path, framework="numpy") as file:
        assert file.metadata() == {"tinygrad_edu_format": "1"}
        names = file.keys()
        shapes = {name: file.get_tensor(name).shape for name in names}
    assert shapes == {"0.weight": (5, 2), "0.bias": (5,), "2.weight": (2, 5), "2.bias": (2,)}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_file_without_a_version_loads_in_the_modules_precision(path, dtype):
    save_file({"weight": np.array([[1.5, -2]], dtype), "bias": np.array([0.25], dtype)}, path)
    layer = nn.Linear(2, 1)
    nn.load(layer, path)
    assert layer([2, 1]).tolist() == [1.25]
    assert layer.weight.dtype == np.float64


def test_every_truncation_is_refused(path):
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        refused(path, "truncated")


def test_a_pickle_is_refused(path):
    path.write_bytes(pickle.dumps(layers(0).state_dict()))
    refused(path, "not a safetensors file")


def test_a_later_format_is_refused(path):
    save_file(layers(0).state_dict(), path, metadata={"tinygrad_edu_format": "2"})
    refused(path, "format version 2.*Upgrade")


def test_bfloat16_is_refused_with_a_remedy(path):
    header = b'{"weight":{"dtype":"BF16","shape":[1,1],"data_offsets":[0,2]}}'
    path.write_bytes(struct.pack("<Q", len(header)) + header + bytes(2))
    refused(path, r"BF16.*\.float\(\)", nn.Linear(1, 1, bias=False))


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (layers(1, hidden=3), r"'0.weight' has shape \(2, 2\), but the module's has \(3, 2\)"),
        (layers(1)[:2], "has no '2.bias'"),
        (nn.Sequential(*layers(1), nn.Linear(2, 1)), "lack '4.weight'"),
        (nn.MLP(2, [2, 2], rng=0), "another architecture"),
    ],
)
def test_another_architecture_is_refused(path, module, cause):
    refused(path, cause, module)


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failed_save_leaves_the_old_file_and_no_litter(path, monkeypatch, step, failure):
    def fail(*args):
        raise failure

    before = path.read_bytes()
    with monkeypatch.context() as patch, pytest.raises(failure):
        patch.setattr(os, step, fail)
        nn.save(layers(1), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_saving_again_keeps_permissions_and_follows_a_link(path):
    path.chmod(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    nn.save(layers(1), link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    net = layers(2)
    nn.load(net, path)
    assert bits(net) == bits(layers(1))


def test_wrong_arguments_are_named(path):
    with pytest.raises(TypeError, match=r"nn\.Module first"):
        nn.save(path, layers(0))
    with pytest.raises(FileNotFoundError, match="no folder"):
        nn.save(layers(0), path.parent / "missing" / "net")
    with pytest.raises(IsADirectoryError, match="Name a file"):
        nn.save(layers(0), path.parent)
    with pytest.raises(FileNotFoundError, match="missing"):
        nn.load(layers(0), path.parent / "missing")
