"""A grid search whose fits are spread over a Dask cluster.

    python demos/cluster_search.py                               # starts a cluster on this machine
    python demos/cluster_search.py --scheduler tcp://HOST:8786   # uses one that is running

It needs `pip install "dask[distributed]"`, and every worker needs tinygrad_edu.
"""

import argparse
import time

import joblib
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV

from tinygrad_edu.models import MLPClassifier

try:
    from dask.distributed import Client
except ImportError:
    raise SystemExit('This demo needs Dask: pip install "dask[distributed]"') from None

GRID = {"hidden_layer_sizes": [(16,), (64,)], "learning_rate": [0.01, 0.05, 0.2]}


def connect(scheduler=None, workers=2):
    """A client of the scheduler at that address, or else of a new cluster on loopback only."""
    if scheduler:
        return Client(scheduler)
    return Client(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        # Even without a dashboard, a scheduler serves HTTP, and by default to the whole network.
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )


def search(backend, epochs):
    """The model knows nothing of the cluster: joblib sends each fit to wherever it runs."""
    X, y = load_digits(return_X_y=True)
    model = MLPClassifier(epochs=epochs, random_state=0)
    with joblib.parallel_config(backend=backend):
        return GridSearchCV(model, GRID, cv=3, n_jobs=-1, error_score="raise").fit(X / 16, y)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scheduler", help="the address of a running Dask scheduler")
    parser.add_argument("--workers", type=int, default=2, help="the size of the local cluster")
    parser.add_argument("--epochs", type=int, default=20)
    args = parser.parse_args(arguments)
    if args.workers < 1:
        parser.error("--workers must be at least 1")

    try:
        client = connect(args.scheduler, args.workers)
    except (OSError, ValueError) as error:
        parser.error(f"no cluster: {error}. Check the address, and that its scheduler is running.")
    with client:
        print(f"Scheduler {client.scheduler.address}, with {len(client.nthreads())} workers")
        started = time.perf_counter()
        result = search("dask", args.epochs)
    table = result.cv_results_
    for settings, score in zip(table["params"], table["mean_test_score"], strict=True):
        print(f"  {score:.3f}  {settings}")
    print(f"Best: {result.best_params_}, in {time.perf_counter() - started:.1f} s")
    return result


if __name__ == "__main__":  # the workers import this file, and must not start clusters of their own
    main()
