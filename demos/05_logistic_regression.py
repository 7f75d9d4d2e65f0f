# %% [markdown]
# # Logistic regression, and its threshold
#
# The output $y = \sigma(w \cdot x + b)$ is the probability of class 1. The loss is the negative
# log-likelihood, and its gradient is as simple as the linear unit's:
#
# $$\ell = -\sum \big[ t \log y + (1 - t) \log (1 - y) \big] \qquad
# \nabla_w \ell = \sum (y - t) \, x$$
#
# The data is two measurements of the cell nuclei in 569 breast tumours (the Wisconsin diagnostic
# set of Wolberg, Street and Mangasarian). Class 1 is malignant.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from tinygrad_edu import Tensor, log, optim, show, sigmoid, train

show.use_utf8()
Path("pictures").mkdir(exist_ok=True)
X, benign = load_breast_cancer(return_X_y=True)
X, X_test, t, t_test = train_test_split(X[:, :2], 1 - benign, random_state=0)
X, X_test = (X - X.mean(0)) / X.std(0), (X_test - X.mean(0)) / X.std(0)  # so one η suits both

w = Tensor([0.5, -0.5], requires_grad=True).named("w")
b = Tensor(0.0, requires_grad=True).named("b")


def probability(X):
    return sigmoid(X @ w + b)


def loss(X, t):
    y = probability(X).named("y")
    return -(t * log(y) + (1 - t) * log(1 - y)).sum()


loss(X, t).backward()
print(f"engine      {w.grad}\nΣ (y − t)x  {(probability(X).data - t) @ X}")

# %% [markdown]
# The engine can also derive it. With the samples as the rows of $X$, the sum over them is a matrix
# product.

# %%
derivation = show.derive(loss(Tensor(X).named("X"), Tensor(t).named("t")).named("ℓ"))
print(f"\n{derivation}\n")
print(f"textbook  Xᵀ(y − t)\nderived   {derivation.text(w)}")

# %% [markdown]
# In your own models, use `nn.binary_cross_entropy_with_logits`: it is the same loss, but stays
# finite where $y$ rounds to 0 or 1.

# %%
history = train(loss, optim.SGD([w, b], lr=0.01), X, t, epochs=200)
print(f"\nTraining takes the loss from {history.loss[0]:.1f} to {history.loss[-1]:.1f}")

# %% [markdown]
# ## The threshold is a separate choice
#
# We say "malignant" where $y$ is above a threshold. Training never sees it. A low one misses fewer
# cancers, and pays with more false alarms.

# %%
y, malignant = probability(X_test).data, t_test == 1
print(f"\nOf {len(y)} held-out tumours, {malignant.sum()} are malignant.")
print("threshold  missed  false alarms  accuracy")
titles = {}
for threshold in (0.1, 0.5, 0.9):
    alarm = y > threshold
    missed, false = (malignant & ~alarm).sum(), (alarm & ~malignant).sum()
    print(f"{threshold:9}{missed:8}{false:14}{(alarm == malignant).mean():10.3f}")
    titles[threshold] = f"Threshold {threshold}\nmissed: {missed}, false alarms: {false}"

# %% [markdown]
# The boundary is the line where $w \cdot x + b$ has one fixed value, so the threshold slides it
# without turning it.

# %%
figure, axes = plt.subplots(1, 3, figsize=(13, 4.6), layout="constrained")
names = np.where(malignant, "malignant", "benign")
for ax, (threshold, title) in zip(axes, titles.items(), strict=True):
    show.plot_boundary(probability, X_test, names, ax, threshold=threshold)
    ax.set(title=title, xlabel="radius, standardised", ylabel="texture, standardised")
    ax.get_legend().set(visible=ax is axes[-1], title="")
figure.savefig("pictures/05_logistic_regression.png", dpi=150)
print("\nSaved pictures/05_logistic_regression.png")
