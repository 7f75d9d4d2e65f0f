# %% [markdown]
# # Sigmoid and softmax
#
# The sigmoid turns one score into a probability, and its derivative needs only its own output:
#
# $$\sigma(x) = \frac{1}{1 + e^{-x}} \qquad \sigma' = \sigma \, (1 - \sigma)$$
#
# We build it from `exp` and arithmetic, so the engine is never told that formula.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from tinygrad_edu import Tensor, Value, exp, grad, jacobian, log, show

show.use_utf8()
Path("pictures").mkdir(exist_ok=True)
np.set_printoptions(precision=4, suppress=True)

x = Tensor(np.linspace(-8, 8, 161), requires_grad=True)
y = 1 / (1 + exp(-x))
y.sum().backward()  # each y depends on its own x alone, so this gives every slope at once

formula = y.data * (1 - y.data)
print(f"The engine and σ(1 − σ) differ by at most {abs(x.grad - formula).max():.1e}")
print(f"The slope is {x.grad.max():.2f} at its steepest, and {x.grad[-1]:.4f} at x = 8")

# %% [markdown]
# `derive` runs the same rules on symbols, and writes the result in the labels that we give.

# %%
score = Value(1.0, "x")
sigma = (1 / (1 + exp(-score))).named("σ")
print(f"\ntextbook  σ(1 − σ)\nderived   {show.derive(sigma).text(score)}")
show.derive(sigma)

# %%
figure, ax = plt.subplots(figsize=(7.2, 4.2), layout="constrained")
ax.plot(x.data, y.data, linewidth=2.2, label="σ(x)")
ax.plot(x.data, x.grad, linewidth=2.2, label="its slope, from the engine")
ax.plot(x.data[::8], formula[::8], "ko", markersize=4, label="σ(1 − σ)")
ax.set(title="The sigmoid's slope is at most ¼", xlabel="x", yticks=[0, 0.25, 0.5, 0.75, 1])
ax.grid(alpha=0.3)
ax.legend(fontsize=12)
figure.savefig("pictures/02_sigmoid.png", dpi=150)

# %% [markdown]
# ## Softmax
#
# Softmax turns several scores $h$ into probabilities $z$. Every score is in every denominator, so
# the derivative is a matrix, the Jacobian:
#
# $$z_i = \frac{e^{h_i}}{\sum_j e^{h_j}} \qquad
# \frac{\partial z_i}{\partial h_j} = z_i \, (1\{i = j\} - z_j)$$


# %%
def softmax(h):
    return exp(h) / exp(h).sum()


h = np.array([-3.0, 2.0, -1.0, 0.0])
z, J = softmax(h), jacobian(softmax)(h)
print(f"\nz = {z}, which adds up to {z.sum():.4f}")
print(f"The engine's Jacobian:\n{J}")
print(f"It differs from the formula by at most {abs(J - (np.diag(z) - np.outer(z, z))).max():.1e}")

# %%
scores = Tensor(h, requires_grad=True, label="h")
probabilities = softmax(scores).named("z")
print("\nRow i = 0, where e₀ holds the 1{i = j}:")
print(f"textbook  z₀(e₀ − z)\nderived   {show.derive(probabilities[0]).text(scores)}")

# %% [markdown]
# ## With the loss, the matrix goes away
#
# If the right class is $y$, the loss is $\ell = -\log z_y$, and its gradient is
# $\nabla_h \ell = z - e_y$, where $e_y$ is 1 at $y$ and 0 elsewhere. Descent raises the right
# score, and lowers each wrong one in proportion to its probability.

# %%
label = 3
gradient = grad(lambda h: -log(softmax(h)[label]))(h)
print(f"\nengine   {gradient}\nz − e_y  {z - np.eye(4)[label]}")

# %%
derivation = show.derive((-log(probabilities[Tensor(label, label="y")])).named("ℓ"))
print(f"\n{derivation}\n")
print(f"textbook  z − e_y\nderived   {derivation.text(scores)}")

# %%
figure, axes = plt.subplots(1, 3, figsize=(11, 3.8), layout="constrained")
bars = {"scores h": h, "probabilities z": z, f"gradient $z - e_y$, for y = {label}": gradient}
for ax, (title, heights) in zip(axes, bars.items(), strict=True):
    ax.bar_label(
        ax.bar(range(4), heights), fmt=lambda v: f"{round(v, 3):g}", fontsize=12, padding=2
    )
    ax.axhline(0, color="black", linewidth=0.8)
    ax.set(title=title, xlabel="class", xticks=range(4), yticks=[], ymargin=0.12)
figure.savefig("pictures/02_softmax.png", dpi=150)
print("\nSaved pictures/02_sigmoid.png and pictures/02_softmax.png")
