# %% [markdown]
# # The δ recursion
#
# In a network of sigmoid neurons with the error $E = \tfrac12 \sum_j (t_j - y_j)^2$, give each
# neuron the number $\delta_j = -\partial E / \partial \text{net}_j$. (Many books leave out the
# minus sign.) The δs of one layer follow from those of the next:
#
# $$\text{output: } \delta_j = (t_j - y_j) \, y_j (1 - y_j) \qquad
# \text{hidden: } \delta_j = y_j (1 - y_j) \sum_k \delta_k w_{kj}$$
#
# The network and its numbers are those of Matt Mazur's "A Step by Step Backpropagation Example".

# %%
from pathlib import Path

import numpy as np

from tinygrad_edu import Tensor, exp, nn, optim, show

show.use_utf8()
Path("pictures").mkdir(exist_ok=True)
x, t = np.array([0.05, 0.10]), np.array([0.01, 0.99])
W1, b1 = np.array([[0.15, 0.20], [0.25, 0.30]]), np.array([0.35, 0.35])  # a row for each neuron
W2, b2 = np.array([[0.40, 0.45], [0.50, 0.55]]), np.array([0.60, 0.60])

net = nn.Sequential(nn.Linear(2, 2), nn.Sigmoid(), nn.Linear(2, 2), nn.Sigmoid())
net.load_state_dict({"0.weight": W1, "0.bias": b1, "2.weight": W2, "2.bias": b2})

show.draw_network(net, x, t, notation="neurons").save("pictures/07_delta_recursion.png")
show.draw_network(net, x, t, notation="neurons")

# %% [markdown]
# ## By hand
#
# Forward, layer by layer. Then backward, through the same weights.

# %%
y1 = 1 / (1 + np.exp(-(W1 @ x + b1)))
y2 = 1 / (1 + np.exp(-(W2 @ y1 + b2)))

delta2 = (t - y2) * y2 * (1 - y2)
delta1 = y1 * (1 - y1) * (delta2 @ W2)
print(f"By hand: output δ = {delta2}, hidden δ = {delta1}\n")

# %% [markdown]
# ## By the engine
#
# The engine knows nothing of layers or of δ. It applies the chain rule to each op, and the
# gradient that reaches a neuron's net input is $-\delta$. `deltas` writes out the working, and
# compares the recursion with the engine. The inputs are numbers 1 and 2, and the neurons 3 to 6.

# %%
print(show.deltas(net, x, t, notation="neurons", learning_rate=0.5, update_biases=False))

# %% [markdown]
# ## As formulas
#
# On symbols, the same rules give the recursion itself, for a whole layer at once. $\odot$
# multiplies element by element, and $\partial E / \partial \text{net}$ is $-\delta$.

# %%
net1 = (Tensor(W1, True, "W1") @ Tensor(x, label="x") + Tensor(b1, label="b1")).named("net1")
hidden = (1 / (1 + exp(-net1))).named("y1")
net2 = (Tensor(W2, True, "W2") @ hidden + Tensor(b2, label="b2")).named("net2")
output = (1 / (1 + exp(-net2))).named("y2")
derivation = show.derive((((Tensor(t, label="t") - output) ** 2).sum() / 2).named("E"))
print(f"\n{derivation}\n")
print(f"textbook  δ₂ = (t − y₂) ⊙ y₂ ⊙ (1 − y₂)\nderived  −δ₂ = {derivation.text(net2)}")
print(f"textbook  δ₁ = (W₂ᵀ δ₂) ⊙ y₁ ⊙ (1 − y₁)\nderived  −δ₁ = {derivation.text(net1)}")

# %% [markdown]
# ## From δ to the weights
#
# A weight's gradient is the δ at its head times the input at its tail:
# $\partial E / \partial w_{ji} = -\delta_j x_{ji}$.

# %%
error = nn.squared_error(net(x), t).named("E")
error.backward()
print(f"\n∂E/∂W1 from the engine:\n{net[0].weight.grad}\n−δ x:\n{-np.outer(delta1, x)}")

# %% [markdown]
# So a step is $w_{ji} \leftarrow w_{ji} + \eta \, \delta_j x_{ji}$. As in Mazur's example, η is 0.5
# and the biases stay as they are.

# %%
optim.SGD([net[0].weight, net[2].weight], lr=0.5).step()
print(f"\nOne step takes E from {error:.9f} to {nn.squared_error(net(x), t):.9f}")
print("\nSaved pictures/07_delta_recursion.png")
