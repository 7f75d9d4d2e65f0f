# %% [markdown]
# # Four classic mistakes
#
# None of them raises an error. The first two break the chain rule,
#
# $$\frac{\partial f}{\partial h} = \sum_{u \text{ made from } h}
# \frac{\partial f}{\partial u} \, \frac{\partial u}{\partial h}$$
#
# and show only where a node is used twice. Take $h = 2x$, $g = h^2$ and $f = h \, g$. That is
# $8x^3$, whose slope at $x = 1$ is 24.

# %%
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from tinygrad_edu import Tensor, Value, nn, show, sigmoid

show.use_utf8()
Path("pictures").mkdir(exist_ok=True)
plt.rcParams.update({"font.size": 12, "lines.linewidth": 2.2})

x = Value(1.0, "x")
h = (2 * x).named("h")
g = (h**2).named("g")
f = (h * g).named("f")
f.backward()

show.draw(f).save("pictures/10_graph.png")
show.draw(f)

# %% [markdown]
# We write the backward walk ourselves, and take only the local derivatives from the engine.

# %%
edges = show.explain(f).steps


def walk(order, add=True):
    grads = defaultdict(float, {f: 1.0})
    for node in order:
        for edge in edges:
            if edge.node is node:
                contribution = grads[node] * edge.local
                if add:
                    grads[edge.input] += contribution
                else:
                    grads[edge.input] = contribution
    return grads[x]


slopes = {"right": walk([f, g, h])}
print(f"The engine finds ∂f/∂x = {x.grad}, and our walk {slopes['right']}")

# %% [markdown]
# ## 1. No topological order
#
# $h$ is an input of $f$, so it is tempting to visit it next. It then passes its gradient on before
# the part through $g$ has arrived. A node must wait for every node that was made from it.

# %%
slopes["wrong order"] = walk([f, h, g])
print(f"\n1. Visiting h before g:  {slopes['wrong order']}")

# %% [markdown]
# ## 2. `=` for `+=`
#
# The order is right, but the path through $g$ overwrites the direct one.

# %%
slopes["= for +="] = walk([f, g, h], add=False)
print(f"2. Writing = for +=:     {slopes['= for +=']}")

# %% [markdown]
# If you write an engine of your own, `check_engine(YourValue)` looks for both of these mistakes.
#
# ## 3. No `zero_grad`
#
# Because gradients add, `.grad` keeps those of all earlier steps until you clear it. Descend on
# $w^2$ without clearing, and $w$ swings through the minimum like a pendulum with no friction.


# %%
def descend(clear):
    w, path = Value(1.0), [1.0]
    for _ in range(50):
        if clear:
            w.zero_grad()
        (w**2).backward()
        w.data -= 0.05 * w.grad
        path.append(w.data)
    return np.array(path)


paths = {"right": descend(clear=True), "no zero_grad": descend(clear=False)}
late = {name: abs(path[-10:]).max() for name, path in paths.items()}
print(f"3. No zero_grad:         |w| still reaches {late['no zero_grad']:.2f}", end=" ")
print(f"in the last 10 steps, against {late['right']:.2f}")

# %% [markdown]
# ## 4. Moving weights before every δ is known
#
# A hidden $\delta_j = y_j (1 - y_j) \sum_k \delta_k w_{kj}$ needs the weights of the forward pass.
# Update the output layer first, and it gets the new ones. Here is the network of lesson 7.

# %%
inputs, t = np.array([0.05, 0.10]), np.array([0.01, 0.99])
W1 = Tensor([[0.15, 0.20], [0.25, 0.30]], requires_grad=True)
W2 = np.array([[0.40, 0.45], [0.50, 0.55]])
net1 = W1 @ inputs + 0.35
y1 = sigmoid(net1)
y2 = sigmoid(W2 @ y1 + 0.60)
nn.squared_error(y2, t).backward()
right_delta = -net1.grad[0]


def delta_after_update(eta, y1=y1.data, y2=y2.data):
    delta2 = (t - y2) * y2 * (1 - y2)
    moved = W2 + eta * np.outer(delta2, y1)
    return (y1 * (1 - y1) * (delta2 @ moved))[0]


print(f"4. Moving weights early: the first hidden δ should be {right_delta:+.5f}")
for eta in (0.1, 0.5, 5.0):
    print(f"{'':25}with η = {eta} it is {delta_after_update(eta):+.5f}")

# %% [markdown]
# With a small η the δ is only a little off, which makes this one hard to notice. With a large one,
# it has the wrong sign.

# %%
figure, axes = plt.subplots(1, 3, figsize=(13, 4.2), layout="constrained")
near = np.linspace(0.6, 1.4)
axes[0].plot(near, 8 * near**3, color="lightgrey", linewidth=7, label="f = 8x³")
for (name, slope), dashes in zip(slopes.items(), ["-", "--", ":"], strict=True):
    axes[0].plot(near, f.data + slope * (near - 1), dashes, label=f"{name}: slope {slope:g}")
axes[0].set(title="1 and 2: the slope is not the tangent's", xlabel="x", ylabel="f")

axes[1].plot(paths["right"], label="right")
axes[1].plot(paths["no zero_grad"], "--", label="no zero_grad")
axes[1].set(title="3: descent never settles", xlabel="step", ylabel="w", ylim=(-1.2, 1.6))

etas = np.linspace(0, 5)
axes[2].plot(etas, np.full_like(etas, right_delta), label="right")
axes[2].plot(etas, list(map(delta_after_update, etas)), "--", label="weights moved early")
axes[2].set(title="4: the error in δ grows with η", xlabel="η", ylabel="first hidden δ")

for ax in axes:
    ax.grid(alpha=0.3)
    ax.legend(fontsize=11)
figure.savefig("pictures/10_classic_mistakes.png", dpi=150)
print("\nSaved pictures/10_graph.png and pictures/10_classic_mistakes.png")
