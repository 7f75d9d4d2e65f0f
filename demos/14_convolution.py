# %% [markdown]
# # A convolutional network
#
# A stroke is the same stroke wherever it lies in an image. So a convolution gives one small neuron,
# a *filter*, every 3 × 3 window of the image in turn:
#
# $$\text{net}_{ij} = b + \sum_{u,v} w_{uv} \, x_{i+u,\,j+v}$$
#
# Each weight is used at every window, so its gradient is a sum over the windows:
#
# $$\frac{\partial L}{\partial w_{uv}}
# = \sum_{i,j} \frac{\partial L}{\partial \text{net}_{ij}} \, x_{i+u,\,j+v}$$

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from tinygrad_edu import nn, optim, show, train

show.use_utf8()
Path("pictures").mkdir(exist_ok=True)
digits = load_digits()
images = digits.images[:, None] / 16  # (samples, channels, height, width)
X, X_test, y, y_test = train_test_split(images, digits.target, random_state=0)

conv, x = nn.Conv2d(1, 1, 3, rng=0), X[0, 0]
out = conv(X[:1])
(out**2).sum().backward()

upstream = out.grad[0, 0]
by_hand = [[(upstream * x[u : u + 6, v : v + 6]).sum() for v in range(3)] for u in range(3)]
print(f"∂L/∂w by the formula:\n{np.round(by_hand, 4)}")
print(f"and by the engine:\n{conv.weight.grad[0, 0].round(4)}")

# %% [markdown]
# ## The network
#
# A border of zeros, the *padding*, keeps the size of the image. *Pooling* then keeps the largest of
# each 2 × 2 pixels, so a filter of the next layer sees a larger part of the digit.

# %%
net = nn.Sequential(
    *(nn.Conv2d(1, 8, 3, padding=1, rng=0), nn.ReLU(), nn.MaxPool2d(2)),
    *(nn.Conv2d(8, 16, 3, padding=1, rng=1), nn.ReLU(), nn.MaxPool2d(2)),
    *(nn.Flatten(), nn.Linear(16 * 2 * 2, 10, rng=2)),
)
print(f"\n{'layer':24}{'output':18}weights")
for depth, layer in enumerate(net, 1):
    weights = sum(p.size for p in layer.parameters())
    print(f"{layer!s:24}{net[:depth](X[:32]).shape!s:18}{weights:7}")

adam = optim.Adam(net.parameters(), lr=0.01)
train(lambda x, t: nn.cross_entropy(net(x), t), adam, X, y, epochs=12, batch_size=32, rng=0)
accuracy = np.mean(net(X_test).argmax(axis=1) == y_test)
print(f"\nAccuracy on {len(X_test)} new digits: {accuracy:.3f}")

# %% [markdown]
# ## What the filters learned
#
# The top row has the eight filters of the first layer: blue weights are positive, and red ones
# negative. Below each is its output after the ReLU. A filter with blue on one side and red on the
# other responds to an edge in that direction.

# %%
filters = net[0].weight.data[:, 0]
examples = np.stack([X_test[y_test == digit][0] for digit in (0, 4, 7)])
outputs = net[:2](examples).data

figure, axes = plt.subplots(4, 9, figsize=(12, 5.8), layout="constrained")
limit = abs(filters).max()
for number, weights in enumerate(filters):
    axes[0, number + 1].imshow(weights, cmap="RdBu", vmin=-limit, vmax=limit)
    axes[0, number + 1].set_title(f"filter {number}")
for row, image, maps in zip(axes[1:], examples, outputs, strict=True):
    row[0].imshow(image[0], cmap="Greys")
    for ax, one in zip(row[1:], maps, strict=True):
        ax.imshow(one, cmap="Blues", vmin=0, vmax=outputs.max())
axes[1, 0].set_title("input")
axes[0, 0].set_visible(False)
plt.setp(axes, xticks=[], yticks=[])
figure.savefig("pictures/14_filters.png", dpi=120)
print("Saved pictures/14_filters.png")
