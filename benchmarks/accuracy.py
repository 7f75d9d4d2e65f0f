"""The models with their defaults, on unscaled data, beside scikit-learn's behind a StandardScaler.

    python benchmarks/accuracy.py             # scikit-learn's small data sets, ten seeds
    python benchmarks/accuracy.py --awkward   # made-up data that is hard on defaults
    python benchmarks/accuracy.py --checks    # scikit-learn's estimator checks, on the defaults

Both sides get the same folds. A score is accuracy or R², and a time is for one fit. The exit
status is 1 if a model falls further behind than it may.
"""

import argparse
import sys
import warnings
from collections import Counter

import numpy as np
from sklearn import datasets, linear_model, neural_network
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from tinygrad_edu import models

# For each model: its counterpart for a seed, and how far it may fall behind that.
CLASSIFIERS = {
    "Perceptron": (lambda seed: linear_model.Perceptron(random_state=seed), 0.02),
    "LogisticRegression": (lambda seed: linear_model.LogisticRegression(), 0.02),
    "SoftmaxRegression": (lambda seed: linear_model.LogisticRegression(), 0.02),
    "MLPClassifier": (lambda seed: neural_network.MLPClassifier(random_state=seed), 0.02),
}
REGRESSORS = {
    "LinearUnit": (lambda seed: linear_model.LinearRegression(), 0.001),
    "MLPRegressor": (  # scikit-learn's does poorly unless its targets are scaled as well
        lambda seed: TransformedTargetRegressor(
            neural_network.MLPRegressor(random_state=seed), transformer=StandardScaler()
        ),
        0.02,
    ),
}


def standard():
    yield "iris", CLASSIFIERS, *datasets.load_iris(return_X_y=True)
    yield "wine", CLASSIFIERS, *datasets.load_wine(return_X_y=True)
    yield "breast cancer", CLASSIFIERS, *datasets.load_breast_cancer(return_X_y=True)
    yield "digits", CLASSIFIERS, *datasets.load_digits(return_X_y=True)
    yield "diabetes", REGRESSORS, *datasets.load_diabetes(return_X_y=True, scaled=False)
    yield "friedman 1", REGRESSORS, *datasets.make_friedman1(1000, noise=1, random_state=0)
    yield "friedman 2", REGRESSORS, *datasets.make_friedman2(500, noise=50, random_state=0)


def awkward():
    rng = np.random.default_rng(0)

    def classes(samples, features, **options):
        return datasets.make_classification(samples, features, random_state=0, **options)

    X, y = classes(1000, 20, n_informative=8, n_classes=3)
    yield "badly scaled", CLASSIFIERS, (X + 1000) * np.logspace(-8, 8, 20), y
    yield "heavy tails", CLASSIFIERS, np.sinh(X), y
    codes = rng.zipf(1.5, (2000, 6)) % 60
    effect = rng.normal(size=(6, 60))[np.arange(6), codes].sum(axis=1) + rng.normal(size=2000)
    one_hot = OneHotEncoder(sparse_output=False).fit_transform(codes)
    yield "one-hot", CLASSIFIERS, one_hot, effect > np.median(effect)
    yield "imbalanced", CLASSIFIERS, *classes(3000, 10, weights=[0.97], flip_y=0)
    yield "noisy labels", CLASSIFIERS, *classes(600, 20, flip_y=0.3)
    yield "tiny", CLASSIFIERS, *classes(25, 4)
    yield "wide", CLASSIFIERS, *classes(100, 2000, n_informative=10, n_redundant=200)
    yield "moons", CLASSIFIERS, *datasets.make_moons(300, noise=0.2, random_state=0)
    yield "100,000 rows", CLASSIFIERS, *classes(100_000, 30, n_informative=10)

    X, y = datasets.make_friedman1(1000, noise=1, random_state=1)
    yield "badly scaled", REGRESSORS, (X + 1000) * np.logspace(-8, 8, 10), 1e6 * (y + 1000)
    yield "heavy tails", REGRESSORS, X, y + rng.standard_t(2, 1000)
    yield "one-hot", REGRESSORS, one_hot, effect
    yield "tiny", REGRESSORS, *datasets.make_regression(30, 3, noise=20, random_state=0)
    yield "tiny and noisy", REGRESSORS, *datasets.make_regression(40, 3, noise=100, random_state=0)
    yield "wide", REGRESSORS, *datasets.make_regression(100, 500, effective_rank=5, random_state=0)
    x = rng.uniform(0, 20, (500, 1))
    yield "sine", REGRESSORS, x, np.sin(x[:, 0]) + rng.normal(0, 0.1, 500)
    yield "100,000 rows", REGRESSORS, *datasets.make_friedman1(100_000, noise=1, random_state=0)


def labels_for(name, y):
    """Logistic regression is binary, so it tells the middle class from the others."""
    classes = np.unique(y)
    return y == classes[len(classes) // 2] if name == "LogisticRegression" else y


def compare(name, family, X, y, seeds):
    """The mean score and time of our model, and those of its counterpart."""
    results = []
    for seed in range(seeds):
        splitter = StratifiedKFold if family is CLASSIFIERS else KFold
        folds = list(splitter(5, shuffle=True, random_state=seed).split(X, y))
        ours = getattr(models, name)(random_state=seed)
        theirs = make_pipeline(StandardScaler(), family[name][0](seed))
        cv = folds[:1] if len(X) > 10_000 else folds
        runs = [cross_validate(m, X, y, cv=cv, error_score="raise") for m in (ours, theirs)]
        results.append([[run["test_score"].mean(), run["fit_time"].mean()] for run in runs])
    return np.mean(results, axis=0)


def report(data_sets, names, seeds):
    """Print the table. Returns how many rows fall short."""
    print(f"{'data':15}{'model':20}{'ours':>8}{'theirs':>8}{'ours, s':>10}{'theirs, s':>10}")
    misses = 0
    for title, family, X, y in data_sets:
        for name in (name for name in family if name in names):
            target = labels_for(name, y)
            (ours, our_time), (theirs, their_time) = compare(name, family, X, target, seeds)
            behind = ours < theirs - family[name][1]
            misses += behind
            scores = f"{ours:8.4f}{theirs:8.4f}{our_time:10.3f}{their_time:10.3f}"
            print(f"{title:15}{name:20}{scores}{'  behind' if behind else ''}", flush=True)
    return misses


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--awkward", action="store_true", help="use the made-up data")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--models", nargs="+", choices=models.__all__, default=models.__all__)
    parser.add_argument("--checks", action="store_true", help="run the estimator checks instead")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    if args.checks:
        for name in args.models:
            results = check_estimator(getattr(models, name)(), on_skip=None)  # raises if one fails
            print(name, dict(Counter(result["status"] for result in results)), flush=True)
        return
    sys.exit(bool(report(awkward() if args.awkward else standard(), args.models, args.seeds)))


if __name__ == "__main__":
    main()
