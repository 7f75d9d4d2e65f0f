# %% [markdown]
# # Check your gradient
#
# A derivative is a limit, so it can be measured:
#
# $$\frac{\partial f}{\partial x} \approx \frac{f(x + \epsilon) - f(x - \epsilon)}{2 \epsilon}$$
#
# `gradcheck` compares your formula with these finite differences, and says where they differ.
# We use it to find the derivative of softmax, $z_i = e^{h_i} / \sum_j e^{h_j}$.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from tinygrad_edu import Op, assert_gradcheck, gradcheck, show

show.use_utf8()


def softmax(h):
    e = np.exp(h - h.max())
    return e / e.sum()


h = np.array([-3.0, 2.0, -1.0, 0.0])

# %% [markdown]
# ## A first guess
#
# Softmax looks like a sigmoid, and $\sigma' = \sigma(1 - \sigma)$. So try $z(1 - z)$.


# %%
def like_a_sigmoid(h):
    z = softmax(h)
    return z * (1 - z)


print(gradcheck(softmax, h, gradient=like_a_sigmoid))

# %% [markdown]
# Every $h_j$ is in the denominator of every $z_i$, so there are 4 × 4 derivatives.
# Put the guess on the diagonal of a matrix.


# %%
def diagonal_only(h):
    return np.diag(like_a_sigmoid(h))


print(gradcheck(softmax, h, gradient=diagonal_only))

# %% [markdown]
# The worst entry is off the diagonal, and should be negative: the outputs add up to 1, so when one
# rises, the others fall. The quotient rule gives $-z_i z_j$ there. In all,
#
# $$\frac{\partial z_i}{\partial h_j} = z_i \, (1\{i = j\} - z_j)$$


# %%
def jacobian(h):
    z = softmax(h)
    return np.diag(z) - np.outer(z, z)


print(gradcheck(softmax, h, gradient=jacobian))

# %% [markdown]
# ## An op of your own
#
# Backpropagation never builds that matrix. A rule is handed `grad`, the gradient $g$ that arrives
# from upstream, and returns $\sum_i g_i \, \partial z_i / \partial h_j = z_j (g_j - g \cdot z)$.
# Here it is with a sign error, inside a loss. The report names the op.

# %%
wrong_softmax = Op("my_softmax", softmax, lambda grad, z, h: z * (grad @ z - grad))
print(gradcheck(lambda h: -wrong_softmax(h)[2].log(), h))

# %%
my_softmax = Op("my_softmax", softmax, lambda grad, z, h: z * (grad - grad @ z))
assert_gradcheck(lambda h: -my_softmax(h)[2].log(), h)  # in a test: silent unless it fails

# %% [markdown]
# ## What the check saw
#
# On the left is what the diagonal guess left out. On the right is why no one step suits every
# function: a long step has a truncation error, and a short one a rounding error.
# `gradcheck` tries many.


# %%
def measured(step):
    return np.array([softmax(h + d) - softmax(h - d) for d in step * np.eye(4)]).T / (2 * step)


figure, axes = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
matrices = {"the diagonal guess": diagonal_only(h), "measured": measured(1e-5)}
for ax, (title, matrix) in zip(axes, matrices.items(), strict=False):
    ax.imshow(matrix, cmap="RdBu", vmin=-0.25, vmax=0.25)
    ax.set(title=title, xlabel="input j", ylabel="output i", xticks=range(4), yticks=range(4))
    for (i, j), entry in np.ndenumerate(matrix):
        ax.text(j, i, f"{entry:.3f}", ha="center", va="center")

steps = np.logspace(-15, 0, 46)
axes[2].loglog(steps, [abs(measured(step) - jacobian(h)).max() for step in steps], marker=".")
axes[2].set(title="error of the measurement", xlabel="step", ylabel="largest error")

Path("pictures").mkdir(exist_ok=True)
figure.savefig("pictures/09_check_your_gradient.png", dpi=120)
print("Saved pictures/09_check_your_gradient.png")
