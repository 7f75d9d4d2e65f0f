import pytest

from tinygrad_edu import Tensor, Value


def _tensor(data):
    return Tensor(data, requires_grad=True)


@pytest.fixture(params=[Value, _tensor], ids=["Value", "Tensor"])
def node(request):
    """Makes a leaf of either type."""
    return request.param
