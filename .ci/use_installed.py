"""Train, draw and write the stepper page with an installed copy. Its argument names the extra."""

import importlib.util
import sys
from pathlib import Path

from sklearn.datasets import load_digits

import tinygrad_edu
from tinygrad_edu import Value, models, show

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
show.explain((Value(2.0, "w") * Value(3.0, "x")).sigmoid()).save("backprop.html")
assert "<script" in Path("backprop.html").read_text(encoding="utf-8")
