"""The two demos of the models, on small data, and with no network beyond loopback."""

import gzip
import struct

import numpy as np
import psutil
import pytest
from matplotlib.image import imread
from numpy.testing import assert_array_equal

from demos import cluster_search, fashion_mnist
from tests.models.common import weights


def test_the_dask_search_equals_a_serial_one():
    serial = cluster_search.search("sequential", epochs=1)
    with cluster_search.connect() as client:
        me = psutil.Process()
        sockets = [s for p in (me, *me.children(recursive=True)) for s in p.net_connections()]
        assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
        spread = cluster_search.main(["--scheduler", client.scheduler.address, "--epochs", "1"])
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(executed.values()) > 0
    for split in range(3):
        name = f"split{split}_test_score"
        assert_array_equal(spread.cv_results_[name], serial.cv_results_[name])
    assert spread.best_params_ == serial.best_params_
    assert_array_equal(weights(spread.best_estimator_), weights(serial.best_estimator_))


def stripes(count):
    """Images in which class k is a bright band across rows 2k and 2k + 1."""
    labels = np.arange(count, dtype=np.uint8) % 10
    band = np.arange(28)[:, None] // 2 == labels[:, None, None]
    noise = np.random.default_rng(count).integers(0, 20, (count, 28, 28))
    return (200 * band + noise).astype(np.uint8), labels


def write_idx_folder(folder):
    """A tiny stand-in for Fashion-MNIST: the training files zipped, the test files plain."""
    for part, count in (("train", 300), ("t10k", 20)):
        for kind, array in zip(("images", "labels"), stripes(count), strict=True):
            data = struct.pack(f">2xBB{array.ndim}I", 8, array.ndim, *array.shape) + array.tobytes()
            name = f"{part}-{kind}-idx{array.ndim}-ubyte"
            if part == "train":
                data, name = gzip.compress(data, 1), f"{name}.gz"
            (folder / name).write_bytes(data)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    def offline(*args, **kwargs):
        raise OSError("offline")

    monkeypatch.setattr(fashion_mnist, "fetch_openml", offline)
    monkeypatch.chdir(tmp_path)
    write_idx_folder(tmp_path)
    return tmp_path


def test_fashion_mnist_from_a_folder(folder, capsys):
    fashion_mnist.main([str(folder), "--epochs", "4"])
    printed = capsys.readouterr()
    assert "300 images to learn from, and 20 to test on" in printed.out
    assert printed.out.count("test accuracy 1.0000") == 3
    assert "4/4" in printed.err  # the progress bar
    assert imread(folder / "pictures" / "fashion_templates.png").std() > 0.05


def test_fashion_mnist_from_openml(folder, monkeypatch):
    images, labels = stripes(70)
    served = images.reshape(70, -1).astype(np.int64), labels.astype(str).astype(object)
    monkeypatch.setattr(fashion_mnist, "fetch_openml", lambda *args, **kwargs: served)
    (X, y), (X_test, y_test) = fashion_mnist.download()
    assert (X.shape, X_test.shape) == ((60, 784), (10, 784))
    assert_array_equal(np.concatenate([y, y_test]), labels)


def test_a_failed_download_points_to_the_folder(folder):
    with pytest.raises(SystemExit, match="Name a folder"):
        fashion_mnist.main([])


@pytest.mark.parametrize("name", ["train-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte"])
def test_a_damaged_or_missing_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-10])
    with pytest.raises(SystemExit, match=f"{name} is not a whole IDX file"):
        fashion_mnist.main([str(folder)])
    (folder / name).unlink()
    with pytest.raises(SystemExit, match=f"has no {name.removesuffix('.gz')}"):
        fashion_mnist.main([str(folder)])
