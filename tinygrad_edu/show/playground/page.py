"""`playground`: compile each choice of the menus, and put them all in one HTML file."""

from collections.abc import Mapping

import numpy as np

from ... import compiler
from ...engine import Data, Function, Seed, recording
from ...files import FilePath
from ...validation import checked_count
from .. import output, web
from ..networks import Model
from .data import Dataset
from .learner import Learner, OptimizerChoice
from .setup import Blobs, setup

MAX_SETUPS = 100
_TITLE = "Playground"


class Playground:
    """A page that needs no network and no Python. A notebook shows it inline."""

    def __init__(self, fragment: str) -> None:
        self._fragment = fragment

    def save(self, path: FilePath) -> None:
        """Write the page to a file whose name ends in .html."""
        output.save(path, {".html": lambda: web.document(_TITLE, self._fragment)})

    def _repr_html_(self) -> str:
        return web.for_notebook(self._fragment, "To see the playground, trust this notebook.")

    def __repr__(self) -> str:
        return "<Playground: show it in a notebook, or .save('playground.html') and open that>"


@recording(True)
def playground(
    net: Model,
    X: Data,
    y: Data = None,
    loss: Function | None = None,
    optimizer: OptimizerChoice | Mapping[str, OptimizerChoice] = None,
    batch_size: int | None = 10,
    rng: Seed = 0,
) -> Playground:
    """A web page in which `net` trains live on `X` and `y`. The model itself does not change.

    `net` is a module or one of our estimators, and `loss` a function of `(output, target)`.
    `optimizer` is an optimiser, or a function that makes one from the parameters. A dict of
    models, of `(X, y)` pairs or of optimisers becomes a menu.

    >>> from tinygrad_edu import nn, show
    >>> net = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1))
    >>> show.playground(net, [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    <Playground: show it in a notebook, or .save('playground.html') and open that>
    """
    compiler.require_llvm(alternative="")
    if loss is not None and not callable(loss):
        raise TypeError(f"loss must be a function of (output, target), not {loss!r}.")
    if isinstance(X, Mapping) and (y is not None or any(len(pair) != 2 for pair in X.values())):
        raise TypeError('A dict of data sets holds pairs, as in {"moons": (X, y)}, and takes no y.')
    models, pairs = _menu(net), _menu(X if isinstance(X, Mapping) else (X, y))
    optimizers = _menu(optimizer)
    if not 0 < (count := len(models) * len(pairs) * len(optimizers)) <= MAX_SETUPS:
        raise ValueError(
            f"Models x data sets x optimisers must be from 1 to {MAX_SETUPS}, but is {count}."
        )
    seed, blobs, setups = int(np.random.default_rng(rng).integers(2**31)), Blobs(), []
    for data_name, (features, targets) in pairs.items():
        data = Dataset(features, targets, np.random.default_rng(seed))
        size = len(data.X) if batch_size is None else checked_count("batch_size", batch_size)
        for model_name, model in models.items():
            try:
                learner = Learner(model, data, loss, size, seed)
                for name, choice in optimizers.items():
                    chosen = {"data": data_name, "model": model_name, "optimizer": name}
                    described = setup(learner, learner.optimizer(choice), blobs, seed)
                    setups.append(described | {"choice": chosen})
            except Exception as error:
                if count > 1:
                    error.add_note(f"This is the model {model_name!r} on the data {data_name!r}.")
                raise
    return Playground(
        web.fragment("playground", _TITLE, {"setups": setups, "blobs": blobs.encoded()})
    )


def _menu(given: object) -> dict:
    choices = given if isinstance(given, Mapping) else {"": given}
    return {str(name): choice for name, choice in choices.items()}
