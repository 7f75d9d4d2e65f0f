# %% [markdown]
# # Vanishing gradients
#
# On its way back through a layer, δ is multiplied by the weights and by the activation's slope:
#
# $$\delta_j = f'(\text{net}_j) \sum_k \delta_k w_{kj}$$
#
# The sigmoid's slope is at most ¼, and tanh's is at most 1. So in a chain of sigmoid neurons whose
# weights are all 1, δ shrinks at least fourfold at each step back.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

from tinygrad_edu import Value, diagnose, nn, optim, show, train

show.use_utf8()
Path("pictures").mkdir(exist_ok=True)

chain = nn.MLP(1, [1] * 8, activation="sigmoid", output_activation="sigmoid")
for layer in chain.layers:
    layer.neurons[0].w[0].data = 1
sample = [Value(1.0).named("x")]
for step in show.deltas(chain, sample, [1], notation="neurons", digits=3).steps:
    if step.kind == "delta":
        print(step)
print()
show.draw_network(chain, sample, [1], notation="neurons")

# %% [markdown]
# Wide layers do the same. We build two networks with ten hidden layers and the same weights, of a
# size at which the sum neither grows nor shrinks δ on average.

# %%
X, t = make_moons(100, noise=0.1, random_state=0)
loss = nn.binary_cross_entropy_with_logits


def deep_network(activation):
    rng, layers = np.random.default_rng(0), []
    for inputs, neurons in [(2, 16), *[(16, 16)] * 9, (16, 1)]:
        layer = nn.Linear(inputs, neurons)
        layer.weight.data = rng.normal(0, inputs**-0.5, (neurons, inputs))
        layer.bias.data = 0
        layers += [layer, activation()]
    return nn.Sequential(*layers[:-1])  # the loss supplies the output's sigmoid


nets = {"sigmoid": deep_network(nn.Sigmoid), "tanh": deep_network(nn.Tanh)}

# %% [markdown]
# ## The size of δ, layer by layer

# %%
print(f"{'':8}{'δ, last hidden layer':>22}{'δ, first':>11}{'factor per layer':>19}")
for name, net in nets.items():
    first, *_, last, _ = map(np.linalg.norm, show.deltas(net, X[0], t[0], loss).delta)
    print(f"{name:8}{last:22.1e}{first:11.1e}{(first / last) ** (1 / 9):19.2f}")

# %% [markdown]
# `diagnose` finds the same from the graph of the loss alone.

# %%
for name, net in nets.items():
    print(f"\nWith {name}:\n{diagnose(loss(net(X), t))}")

# %% [markdown]
# ## What it costs
#
# Both networks get the same 300 steps, with momentum. The sigmoid network stays at the loss of a
# coin flip, $\log 2 = 0.693$.

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4.4), layout="constrained")
show.plot_gradient_flow(nets, X, t, left, loss=loss).set_title("The gradients before training")

print()
histories = {}
for name, net in nets.items():
    sgd = optim.SGD(net.parameters(), lr=0.005, momentum=0.9)
    histories[name] = train(lambda X, t, net=net: loss(net(X), t), sgd, X, t, epochs=300)
    print(f"{name:8} loss {histories[name].loss[0]:.3f} → {histories[name].loss[-1]:.3f}")

show.plot_loss(histories, right, log=False).set_title("Training")
figure.savefig("pictures/08_vanishing_gradients.png", dpi=150)
print("\nSaved pictures/08_vanishing_gradients.png")
