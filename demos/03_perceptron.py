# %% [markdown]
# # The perceptron
#
# It says $y = \text{step}(\text{net})$, with $\text{net} = w \cdot x + b$. After each sample with
# target $t$, it learns by
#
# $$\Delta w = \eta \, (t - y) \, x \qquad \Delta b = \eta \, (t - y)$$
#
# The step function is flat, so no gradient passes through it. But the loss
# $(y - t) \cdot \text{net}$ has the gradient $(y - t) \, x$, and descent on it is the rule.

# %%
from pathlib import Path

import matplotlib.pyplot as plt

from tinygrad_edu import Tensor, optim, show, step

show.use_utf8()
Path("pictures").mkdir(exist_ok=True)
X = [[1, 1], [0, 0], [1, 0], [0, 1]]
AND, XOR = [1, 0, 0, 0], [0, 0, 1, 1]


def learn(targets):
    """The mistakes of each epoch, and the pair (w, b) after each sample."""
    w, b = Tensor([0, 0], requires_grad=True), Tensor(0, requires_grad=True)
    sgd, mistakes, weights = optim.SGD([w, b], lr=1), [], []  # η = 1 keeps the numbers whole
    print("epoch  mistakes  w        b")
    for epoch in range(1, 9):
        mistakes.append(0)
        for x, t in zip(X, targets, strict=True):
            net = x @ w + b
            y = step(net)
            sgd.zero_grad()
            ((y - t) * net).backward()
            sgd.step()
            mistakes[-1] += y.item() != t
            weights.append((w.data.copy(), b.item()))
        print(f"{epoch:5}{mistakes[-1]:10}  {w.data!s:9}{b:.0f}")
    return mistakes, weights


def plot_neuron(w, b, targets, ax, title):
    show.plot_boundary(lambda x: x @ w + b, X, targets, ax, threshold=0)
    ax.get_legend().set_title("target")
    ax.set(title=f"{title}\nw = ({w[0]:g}, {w[1]:g}), b = {b:g}", xticks=[0, 1], yticks=[0, 1])


# %% [markdown]
# ## AND
#
# A line separates (1, 1) from the other three points. Once an epoch has no mistakes, every
# gradient is 0 and the weights stay. A point on the line is in class 0: $\text{step}(0) = 0$.

# %%
print("AND")
mistakes, weights = learn(AND)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
plot_neuron(*weights[-1], AND, left, "The perceptron has learned AND")
show.plot_loss(mistakes, right).set(ylabel="mistakes", yticks=range(5))
figure.savefig("pictures/03_and.png", dpi=150)

# %% [markdown]
# ## XOR
#
# The two inputs of class 1 need $w_0 + b > 0$ and $w_1 + b > 0$, so $w_0 + w_1 + 2b > 0$.
# The two of class 0 need $w_0 + w_1 + b \le 0$ and $b \le 0$, so the same sum is at most 0.
# No weights do both, and the rule goes round in a circle: from epoch 3 on, it gets every sample
# wrong, and ends each epoch where it began.

# %%
print("\nXOR")
mistakes, weights = learn(XOR)

figure, axes = plt.subplots(1, 4, figsize=(13, 3.9), layout="constrained")
figure.suptitle("On XOR, the weights go round these four states for ever", fontsize=14)
for ax, x, (w, b) in zip(axes, X, weights[-4:], strict=True):
    plot_neuron(w, b, XOR, ax, f"after learning from {tuple(x)}")
    ax.get_legend().set_visible(ax is axes[-1])
figure.savefig("pictures/03_xor.png", dpi=150)
print("\nSaved pictures/03_and.png and pictures/03_xor.png")

# %% [markdown]
# XOR needs a hidden layer. The tour trains one, and lesson 7 shows how.
