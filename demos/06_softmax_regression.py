# %% [markdown]
# # Softmax regression, and the size of a batch
#
# Each class has a column of $\theta$ and a score in $h = \theta^T x$. The loss is averaged over
# $m$ samples, the rows of $X$:
#
# $$\ell = -h_y + \log \sum_j e^{h_j} \qquad \nabla_\theta = \frac1m X^T (Z - I_y)$$
#
# $Z$ has each sample's softmax in a row, and $I_y$ its one-hot label. The data is 1,797
# handwritten digits of 8 × 8 pixels (Alpaydin and Kaynak).

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import CenteredNorm
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from tinygrad_edu import Tensor, nn, optim, show, softmax, train

show.use_utf8()
Path("pictures").mkdir(exist_ok=True)
X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X / 16, y, train_size=42 * 32, random_state=0)
m = len(X)

theta = Tensor(np.random.default_rng(0).normal(size=(64, 10)), requires_grad=True).named("θ")
h = (Tensor(X).named("X") @ theta).named("h")
mean_loss = (-h[np.arange(m), y] + h.exp().sum(axis=1).log()).mean().named("ℓ")
mean_loss.backward()

formula = X.T @ (softmax(h.data) - np.eye(10)[y]) / m
print(f"The engine and Xᵀ(Z − I_y)/m differ by at most {abs(theta.grad - formula).max():.1e}")

# %% [markdown]
# The engine can also derive the formula. The loss never computes $Z$, so we offer it with `using`.

# %%
derivation = show.derive(mean_loss, using=[softmax(h).named("Z")])
print(f"\n{derivation}\n")
print(f"textbook  Xᵀ(Z − I_y)/m\nderived   {derivation.text(theta)}")

# %% [markdown]
# ## Three kinds of descent
#
# $$\theta \leftarrow \theta - \frac{\eta}{B} \sum_{\text{batch}} \nabla \ell$$
#
# The batch is the whole set, 32 samples, or one. In an epoch, each kind sees every sample once, but
# they take very different numbers of steps. All get the same η and the same 12 epochs.


# %%
def descend(batch_size):
    """The trained θ, and its loss on the whole training set after each epoch."""
    theta, losses = Tensor(np.zeros((64, 10)), requires_grad=True), []

    def loss(X, y):
        return nn.cross_entropy(X @ theta, y)  # the ℓ above, safe from overflow

    def measure(history):
        losses.append(loss(X, y).item())

    sgd = optim.SGD([theta], lr=0.5)
    train(loss, sgd, X, y, epochs=12, batch_size=batch_size, rng=0, callback=measure)
    return theta.data, losses


thetas, curves = {}, {}
print(f"\n{'':16}steps per epoch  training loss  held-out accuracy")
for name, batch_size in {"whole set": m, "batches of 32": 32, "single samples": 1}.items():
    thetas[name], curves[name] = descend(batch_size)
    accuracy = np.mean((X_test @ thetas[name]).argmax(axis=1) == y_test)
    print(f"{name:16}{np.ceil(m / batch_size):15.0f}{curves[name][-1]:15.3f}{accuracy:19.3f}")

# %% [markdown]
# The whole set gives the exact gradient, but only one step in an epoch. Single samples give the
# most steps, each so rough that the loss jumps about. Batches give many steps and a smooth curve.

# %%
ax = show.plot_loss(curves, log=True)
ax.set(title="Three kinds of descent, with η = 0.5", ylabel="loss on the training set")
ax.figure.savefig("pictures/06_batch_sizes.png", dpi=150)

# %% [markdown]
# A column of $\theta$ has a weight for each pixel, so it is a picture too.

# %%
templates = thetas["batches of 32"].T.reshape(10, 8, 8)
figure, axes = plt.subplots(2, 5, figsize=(10, 4.6), layout="constrained")
figure.suptitle("The columns of θ: blue pixels speak for a digit, red against")
for digit, ax in enumerate(axes.flat):
    ax.imshow(templates[digit], cmap="RdBu", norm=CenteredNorm())
    ax.set(title=str(digit), xticks=[], yticks=[])
figure.savefig("pictures/06_templates.png", dpi=150)
print("\nSaved pictures/06_batch_sizes.png and pictures/06_templates.png")
