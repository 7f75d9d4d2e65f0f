"""What users pickled with any release opens, and goes on working."""

import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.stored import examples
from tests.stored.examples import CLASSES, X
from tinygrad_edu import Value, compiler, show

# scikit-learn warns of any estimator that another version of it pickled.
pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
RELEASES = sorted({path.parent for path in Path(__file__).parent.glob("*/*.pickle")})


@pytest.fixture(params=[*RELEASES, None], ids=lambda folder: folder.name if folder else "now")
def stored(request):
    def load(make):
        if request.param is None:
            return pickle.loads(pickle.dumps(make()))
        return pickle.loads((request.param / f"{make.__name__}.pickle").read_bytes())

    return load


def test_the_first_release_is_kept():
    assert "10bbf56" in [folder.name for folder in RELEASES]


def test_linear_models(stored):
    for model, predictions, weights in stored(examples.linear_models):
        assert_array_equal(model.coef_, weights)
        if predictions.dtype.kind == "f":
            assert_allclose(model.predict(X), predictions, rtol=1e-12)
        else:
            assert_array_equal(model.predict(X), predictions)
        assert model.partial_fit(X, predictions).score(X, predictions) > 0.9
        assert model.fit(X, predictions).score(X, predictions) > 0.9


def test_an_mlp_goes_on_with_partial_fit(stored):
    model, before, after = stored(examples.mlp_in_partial_fit)
    assert_allclose(model.predict_proba(X), before, rtol=1e-12)
    assert_allclose(model.partial_fit(X, CLASSES).predict_proba(X), after, rtol=1e-9)


def test_a_network_goes_on_training_with_its_adam(stored):
    net, adam, history, before, grads, after = stored(examples.network_and_adam)
    assert len(history.loss) == 1 and net[0].weight.data[0, 0] == 0.25
    for (name, p), grad in zip(net.named_parameters(), grads, strict=True):
        assert p.label == name
        assert_array_equal(p.data, before[name])
        assert_array_equal(p.grad, grad)
    examples.train_an_epoch(net, adam)
    for name, data in net.state_dict().items():
        assert_allclose(data, after[name], rtol=1e-9)
    assert "layer 1" in show.draw(net(X[0]).sum()).svg


def test_a_network_of_values_and_its_graph(stored):
    net, y, grads = stored(examples.scalar_mlp)
    assert [p.grad for p in net.parameters()] == grads
    assert net(X[0].tolist()).data == pytest.approx(y.data, rel=1e-12)
    net.zero_grad()
    y.backward()
    assert_allclose([p.grad for p in net.parameters()], grads, rtol=1e-12)
    assert "<svg" in show.draw(y).svg


def test_a_mixed_graph_with_an_own_op(stored):
    loss, v, u, t, cube = stored(examples.mixed_graph)
    d_v = (2 * 1.5**3 - 1) * 6 * 1.5**2 + 2 + 2 * 1.5 * 3 - 1
    assert loss.item() == 5.75**2 / 2 + 3 + 6.75 + 5 + 4.5 + 1500.5
    assert (v.grad, u.grad, t.grad.tolist()) == (d_v, 3001, [0, 2.5, 3.25])
    loss.backward()
    assert (v.grad, u.grad, t.grad.tolist()) == (2 * d_v, 6002, [0, 5, 6.5])
    error = loss.inputs[0].inputs[0].inputs[0]
    assert (error.label, v.label, t.label) == ("error", "v", "t") and isinstance(error, Value)
    assert cube(Value(2.0), by=3).data == 24
    assert "def backprop(v" in compiler.to_source(error)
