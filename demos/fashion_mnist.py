"""Softmax regression, an MLP and a convolutional network tell ten kinds of clothing apart.

    python demos/fashion_mnist.py /usr/share/datasets/fashion-mnist   # a folder of IDX files
    python demos/fashion_mnist.py                                     # downloads from OpenML

The data is Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017). Debian and Ubuntu have it in the
package dataset-fashion-mnist, in the folder above.
"""

import argparse
import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import fetch_openml
from tqdm import trange

from tinygrad_edu import compiler, nn, no_grad, optim, train
from tinygrad_edu.models import MLPClassifier, SoftmaxRegression

NAMES = ["T-shirt", "Trouser", "Pullover", "Dress", "Coat"]
NAMES += ["Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"]
SIDE = 28


def read_idx(folder, name, dimensions):
    """An IDX file is 0, 0, 8 (for bytes), the number of dimensions, their sizes, and the data."""
    path = folder / name if (folder / name).is_file() else folder / f"{name}.gz"
    if not path.is_file():
        raise SystemExit(f"{folder} has no {name}(.gz). Name the folder with the four IDX files.")
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        magic, *shape = struct.unpack_from(f">{1 + dimensions}I", data)
        numbers = np.frombuffer(data, np.uint8, offset=4 + 4 * dimensions)
        if magic != 0x800 + dimensions or len(numbers) != math.prod(shape):
            raise ValueError("its header does not match its contents")
    except (OSError, EOFError, ValueError, struct.error, zlib.error) as error:
        raise SystemExit(f"{path} is not a whole IDX file ({error}). Copy it again.") from None
    return numbers.reshape(shape)


def read_folder(folder):
    for part in ("train", "t10k"):
        images = read_idx(folder, f"{part}-images-idx3-ubyte", 3)
        labels = read_idx(folder, f"{part}-labels-idx1-ubyte", 1)
        if images.shape != (len(labels), SIDE, SIDE) or labels.max(initial=0) >= len(NAMES):
            raise SystemExit(f"The {part} files in {folder} are not those of Fashion-MNIST.")
        yield images, labels


def download():
    try:
        X, y = fetch_openml("Fashion-MNIST", version=1, return_X_y=True, as_frame=False)
    except OSError as error:
        raise SystemExit(f"The download failed ({error}). Name a folder of IDX files.") from None
    X, y = X.astype(np.uint8), y.astype(int)
    cut = len(X) * 6 // 7  # the 10,000 test images come after the 60,000 for training
    return (X[:cut], y[:cut]), (X[cut:], y[cut:])


def features(images):
    """A row of pixels from 0 to 1 for each image. float32 halves the memory and the time."""
    return np.divide(images.reshape(len(images), -1), 255, dtype=np.float32)


def learn(model, X, y, epochs):
    """One epoch at a time, with smaller steps at the end, so that the weights settle."""
    learning_rate = model.learning_rate
    with trange(epochs, desc=type(model).__name__, unit="epoch") as bar:
        for epoch in bar:
            model.set_params(learning_rate=learning_rate / (10 if epoch >= 0.8 * epochs else 1))
            model.partial_fit(X, y)
            bar.set_postfix(loss=model.loss_curve_[-1])
    return model


def convolutional_network():
    rng = np.random.default_rng(0)
    options = {"dtype": np.float32, "rng": rng}
    layers = []
    for inputs, outputs in [(1, 16), (16, 32)]:  # each block halves the height and the width
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False, **options)]
        layers += [nn.BatchNorm2d(outputs, dtype=np.float32), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Flatten(), nn.Linear(32 * 7 * 7, 128, **options), nn.ReLU()]
    return nn.Sequential(*layers, nn.Dropout(0.3, rng=rng), nn.Linear(128, len(NAMES), **options))


def learn_convolutional(X, y, epochs):
    net = convolutional_network()
    adamw = optim.AdamW(net.parameters(), lr=0.001)

    def loss(x, t):
        return nn.cross_entropy(net(x), t)

    def smaller_steps_at_the_end(history):
        if len(history.loss) == epochs - 1:
            adamw.lr /= 10

    options = {"compile": compiler.is_available(), "callback": smaller_steps_at_the_end}
    train(loss, adamw, X.reshape(-1, 1, SIDE, SIDE), y, epochs, batch_size=32, rng=0, **options)
    return net.eval()


@no_grad
def predict(net, X):
    """100 images at a time, so that the layers' outputs need little memory."""
    images = X.reshape(-1, 1, SIDE, SIDE)
    return np.concatenate([net(images[i : i + 100]).argmax(axis=1) for i in range(0, len(X), 100)])


def draw_templates(model, path):
    """Each class's weights, as an image: a pixel speaks for the class (blue) or against (red)."""
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    figure.suptitle("What softmax regression learned: each class's weight for each pixel")
    axes = figure.subplots(2, 5, subplot_kw={"xticks": [], "yticks": []})
    limit = np.quantile(abs(model.coef_), 0.995)
    for ax, label, w in zip(axes.flat, model.classes_, model.coef_, strict=False):
        image = ax.imshow(w.reshape(SIDE, SIDE), cmap="RdBu", vmin=-limit, vmax=limit)
        ax.set_title(NAMES[label])
    figure.colorbar(image, ax=axes, label="against  ←  weight  →  for", extend="both", shrink=0.8)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, help="where the four IDX files are")
    parser.add_argument("--epochs", type=int, default=20, help="a quarter as many for convolutions")
    args = parser.parse_args(arguments)
    if args.epochs < 1:
        parser.error("--epochs must be at least 1")

    parts = read_folder(args.folder) if args.folder else download()
    (X, y), (X_test, y_test) = ((features(images), labels) for images, labels in parts)
    print(f"{len(X):,} images to learn from, and {len(X_test):,} to test on")

    softmax = SoftmaxRegression(learning_rate=0.1, batch_size=100, random_state=0)
    mlp = MLPClassifier((256,), learning_rate=0.2, batch_size=100, random_state=0)
    for model in (softmax, mlp):
        accuracy = learn(model, X, y, args.epochs).score(X_test, y_test)
        print(f"{type(model).__name__}: test accuracy {accuracy:.4f}")
    net = learn_convolutional(X, y, math.ceil(args.epochs / 4))
    print(f"Convolutional network: test accuracy {np.mean(predict(net, X_test) == y_test):.4f}")

    path = Path("pictures/fashion_templates.png")
    draw_templates(softmax, path)
    print(f"The learned templates are in {path}")


if __name__ == "__main__":
    main()
