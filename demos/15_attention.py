# %% [markdown]
# # A character model with one attention head
#
# A language model predicts the next character from those before it. Each line of our text is four
# random letters, `=`, and the same letters backwards, as in `face=ecaf`. The letters before the `=`
# cannot be predicted. Those after it can, but only by looking back at the right place.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from tinygrad_edu import nn, optim, show, train, where

show.use_utf8()
Path("pictures").mkdir(exist_ok=True)
LETTERS = "abcdefgh"
ALPHABET = LETTERS + "="
rng = np.random.default_rng(0)
words = list(dict.fromkeys("".join(rng.choice(list(LETTERS), 4)) for _ in range(1000)))
lines = [f"{word}={word[::-1]}" for word in words[100:]]  # the first 100 words are for testing
print("The text begins:", *lines[:4])


def encode(lines):
    return np.array([[ALPHABET.index(character) for character in line] for line in lines])


X, y = encode(lines)[:, :-1], encode(lines)[:, 1:]  # the target is the next character

# %% [markdown]
# ## The model
#
# An *embedding* is a table with a row of weights for each character. A second table has a row for
# each position. Their sum, $x_i$, says which character stands at position $i$.
#
# From $x_i$, three linear layers make a *query* $q_i$, a *key* $k_i$ and a *value* $v_i$. Position
# $i$ takes a weighted mean of the values, with more weight where the key matches its query:
#
# $$a_{ij} = \operatorname{softmax}_j \frac{q_i \cdot k_j}{\sqrt{d}}, \qquad
# \text{out}_i = x_i + \sum_{j \le i} a_{ij} v_j$$
#
# Later positions hold the answer, so their scores are set to $-\infty$, and their weights become 0.


# %%
class CharacterModel(nn.Module):
    def __init__(self, attends, d=16):
        self.attends, self.d = attends, d
        self.character = nn.Embedding(len(ALPHABET), d, rng=rng)
        self.position = nn.Embedding(X.shape[1], d, rng=rng)
        self.query, self.key, self.value = (nn.Linear(d, d, rng=rng) for _ in range(3))
        self.scores = nn.Linear(d, len(ALPHABET), rng=rng)

    def embed(self, text):
        return self.character(text) + self.position(np.arange(text.shape[1]))

    def attention(self, x):
        matches = self.query(x) @ self.key(x).mT / self.d**0.5
        is_visible = np.tri(x.shape[1], dtype=bool)
        return where(is_visible, matches, -np.inf).softmax(axis=-1)

    def forward(self, text):
        x = self.embed(text)  # (lines, positions, d)
        if self.attends:
            x = x + self.attention(x) @ self.value(x)
        return self.scores(x)  # (lines, positions, characters)


def complete(net, words):
    """Let the model write four characters after each word and its `=`, one at a time."""
    text = encode([f"{word}=" for word in words])
    for _ in range(4):
        text = np.column_stack([text, net(text).argmax(axis=-1)[:, -1]])
    return ["".join(ALPHABET[i] for i in line) for line in text]


nets = {"without attention": CharacterModel(False), "with attention": CharacterModel(True)}
histories, right = {}, {}
for name, net in nets.items():
    adam = optim.Adam(net.parameters(), lr=0.01)
    histories[name] = train(
        lambda x, t, net=net: nn.cross_entropy(net(x), t), adam, X, y, 15, batch_size=32, rng=0
    )
    written = complete(net, words[:100])
    right[name] = sum(line == line[::-1] for line in written)
    print(f"{name}: {right[name]} of 100 new lines are right:", *written[:4])

# %% [markdown]
# ## Where it looks
#
# Three of the eight targets are random letters, so no model can go far below a loss of
# $\frac{3}{8} \log 8 = 0.78$. The model with attention comes close. Nobody told it where to look:
# from the `=` on, each position has learned to attend to the letter that comes next.

# %%
line, net = "face=ecaf", nets["with attention"]
weights = net.attention(net.embed(encode([line[:-1]]))).data[0]

figure, (left, picture) = plt.subplots(1, 2, figsize=(12, 4.8), layout="constrained")
show.plot_loss(histories, left, log=False).axhline(3 / 8 * np.log(8), color="grey", linestyle=":")
figure.colorbar(picture.imshow(weights, cmap="Blues", vmin=0, vmax=1), label="attention")
picture.set_xticks(range(8), line[:-1])
picture.set_yticks(range(8), [f"{line[i]} → {line[i + 1]}" for i in range(8)])
picture.set(xlabel="the character that it looks at", ylabel="a character, and the next")
figure.savefig("pictures/15_attention.png", dpi=120)
print("Saved pictures/15_attention.png")
