"""The estimators' default `fit` and `predict`, beside scikit-learn's, on one thread.

    python benchmarks/estimators.py [Perceptron] [LinearUnit] ...

Ours get the data as it is, and scikit-learn's fit behind a StandardScaler. Their `predict` is timed
without the scaler. A ratio is their time over ours, and a score is on a fifth of the rows, which
neither saw. Needs the extra `fast`. benchmarks/speed.py has the per-sample fits.
"""

import sys
import warnings
from functools import partial
from statistics import geometric_mean

from accuracy import CLASSIFIERS, REGRESSORS, labels_for
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from timing import fastest, readable

from tinygrad_edu import models


def classification():
    yield "iris", *datasets.load_iris(return_X_y=True)
    yield "breast cancer", *datasets.load_breast_cancer(return_X_y=True)
    yield "digits", *datasets.load_digits(return_X_y=True)
    options = {"n_informative": 8, "n_classes": 3, "random_state": 0}
    yield "clusters", *datasets.make_classification(20_000, 20, **options)


def regression():
    yield "friedman 2", *datasets.make_friedman2(150, noise=50, random_state=0)
    yield "diabetes", *datasets.load_diabetes(return_X_y=True, scaled=False)
    for samples in (2000, 20_000):
        yield "friedman 1", *datasets.make_friedman1(samples, 20, noise=1, random_state=0)


def compare(name, peer, title, X, y):
    """Print one row, and return its ratios for `fit` and `predict`."""
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    ours, theirs = getattr(models, name)(random_state=0), make_pipeline(StandardScaler(), peer)
    fits = [partial(model.fit, X_train, y_train) for model in (ours, theirs)]
    fits[0]()  # the first fit of a shape also compiles
    fit = fastest(*fits, rounds=1)
    if max(fit) < 1:
        fit = fastest(*fits, rounds=7)
    scaled = theirs[0].transform(X)
    predict = fastest(partial(ours.predict, X), partial(peer.predict, scaled), rounds=30)

    cells, ratios = [f"`{name}`", f"{title}, {len(X):,} × {X.shape[1]}"], []
    for our_time, their_time in (fit, predict):
        ratios.append(their_time / our_time)
        cells.append(f"{readable(our_time)} ({ratios[-1]:.2f}x){' MISSED' * (ratios[-1] < 1)}")
    cells.append(f"{ours.score(X_test, y_test):.3f} ({theirs.score(X_test, y_test):.3f})")
    print("| " + " | ".join(cells) + " |", flush=True)
    return ratios


def main():
    print("| Model | Data | `fit` | `predict` | Score (theirs) |\n" + "|---" * 5 + "|")
    ratios = [
        compare(name, peer(0), title, X, labels_for(name, y))
        for family, data_sets in ((CLASSIFIERS, classification), (REGRESSORS, regression))
        for name, (peer, _) in family.items()
        if name in (sys.argv[1:] or family)
        for title, X, y in data_sets()
    ]
    fit, predict = map(geometric_mean, zip(*ratios, strict=True))
    print(f"\nGeometric means: fit {fit:.2f}x (the target is 2x), predict {predict:.2f}x.")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1):
        main()
