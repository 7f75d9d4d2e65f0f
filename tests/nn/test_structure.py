"""The layers of a module."""

from tinygrad_edu import Tensor, nn


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Own(nn.Module):
    def __init__(self):
        self.scale = Tensor(2.0, requires_grad=True)
        self.blocks = [Residual(nn.Linear(2, 2)), nn.MLP(2, [2, 1])]
        self.blocks[0].owner = self


def test_sequentials_and_mlps_are_opened_and_a_shared_layer_is_listed_at_each_use():
    linear, mlp = nn.Linear(2, 2), nn.MLP(2, [3, 1])
    inner = nn.Sequential(linear, abs)
    assert nn.layers_of(nn.Sequential(inner, inner, mlp)) == [linear, abs] * 2 + mlp.layers
    assert nn.layers_of(linear) == nn.layers_of(linear, open_own=True) == [linear]


def test_a_module_with_its_own_forward_is_one_layer_unless_it_is_opened():
    net = Own()
    residual, mlp = net.blocks
    assert nn.layers_of(net) == [net] and nn.layers_of(nn.Sequential(residual)) == [residual]
    assert nn.layers_of(net, open_own=True) == [net.scale, residual[0], *mlp.layers]
