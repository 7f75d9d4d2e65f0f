"""Train, draw, derive and write each page with an installed copy. Its argument names the extra."""

import importlib.util
import sys
from pathlib import Path

from sklearn.datasets import load_digits

import tinygrad_edu
from tinygrad_edu import Value, models, nn, show

fast = sys.argv[1] == "[fast]"
package = Path(tinygrad_edu.__file__).parent
assert "site-packages" in package.parts and (package / "py.typed").exists()
assert (importlib.util.find_spec("llvmlite") is not None) == fast

X, y = load_digits(return_X_y=True)
options = {"learning_rate": 0.1, "random_state": 0, "compile": True if fast else "auto"}
model = models.MLPClassifier(hidden_layer_sizes=(32,), **options).fit(X / 16, y)
assert model.score(X / 16, y) > 0.98

show.draw_network(model, X[0] / 16, y[0]).save("network.png")
assert Path("network.png").read_bytes().startswith(b"\x89PNG")

w, x = Value(2.0, "w"), Value(3.0, "x")
out = (w * x).sigmoid().named("y")
assert show.derive(out).text(w) == "y(1 − y)x"

pages = {"stepper": show.explain(out), "worksheet": show.worksheet(out, variants=3)}
if fast:
    pages["playground"] = show.playground(nn.MLP(2, [4, 1]), [[0, 0], [0, 1], [1, 0]], [0, 1, 1])
for name, page in pages.items():
    page.save(f"{name}.html")
    assert "<style" in Path(f"{name}.html").read_text(encoding="utf-8")
