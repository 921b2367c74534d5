"""Adam, as if the network's inputs were centred and none were tiny.

Observations often are not: a speed of 0.01 beside a position of 1 would need a hundred times more updates to matter.
The network itself is left as it is, so the learner and its save file need to know nothing.
"""

import math
from collections.abc import Callable

import torch

LEARNING_RATE = 2e-3
REFERENCE_PARAMETERS = 40_000  # larger networks get a smaller rate
MAX_BOOST = 100.0
# Adam moves every weight alike, so a unit that has few active inputs, as after a one-hot, would otherwise lag.
LEAST_SPREAD = 16.0


class InputLayer:
    """A linear layer that reads data, with Adam's step for it kept apart so that it can be transformed."""

    def __init__(self, layer: torch.nn.Linear, inputs: torch.Tensor) -> None:
        self.layer, self.change = layer, torch.zeros_like(layer.weight)
        self._low, self._high = inputs.amin(dim=0), inputs.amax(dim=0)
        self.measure(inputs)

    def measure(self, inputs: torch.Tensor) -> None:
        self._low, self._high = self._low.minimum(inputs.amin(dim=0)), self._high.maximum(inputs.amax(dim=0))
        span = self._high - self._low
        self._mean, self._boost = inputs.mean(dim=0), torch.where(span > 0, 1 / span, 1).clamp(1, MAX_BOOST)
        spread = ((inputs - self._mean).abs() * self._boost).sum(dim=1).mean()
        self._boost *= LEAST_SPREAD / spread.clamp(1, LEAST_SPREAD)

    @property
    def has_gradient(self) -> bool:
        return self.layer.weight.grad is not None and self.layer.bias.grad is not None

    def take_gradient(self) -> None:
        weight, bias = self.layer.weight, self.layer.bias
        assert weight.grad is not None and bias.grad is not None
        self.change.grad, weight.grad = weight.grad.addr_(bias.grad, self._mean, alpha=-1), None

    def apply_change(self) -> None:
        self.layer.weight.add_(self.change.mul_(self._boost))
        self.layer.bias.addmv_(self.change, self._mean, alpha=-1)
        self.change.zero_().grad = None


class CentredAdam:
    """An optimiser for ``network`` alone, which leaves the moments of the learner's own undisturbed."""

    def __init__(self, network: torch.nn.Module) -> None:
        self._network = network
        self._parameters = [parameter for parameter in network.parameters() if parameter.is_floating_point()]
        self._adam = torch.optim.Adam(self._parameters, fused=True)
        self._full_rate = LEARNING_RATE
        self._input_layers: dict[torch.nn.Module, InputLayer] = {}

    def step(self, loss: Callable[[], torch.Tensor], *, measure: bool, rate: float = 1.0) -> bool:
        """Descend on ``loss()``, or return False if all that it depends on is frozen.

        :param measure: Also note the mean and span of the inputs that it gives, and which parameters are frozen.
        :param rate: The share of the usual learning rate to take.
        """
        if measure:
            size = sum(parameter.numel() for parameter in self._parameters if parameter.requires_grad)
            self._full_rate = LEARNING_RATE / max(math.sqrt(size / REFERENCE_PARAMETERS), 1)
        self._adam.param_groups[0]["lr"] = rate * self._full_rate
        linear = [layer for layer in self._network.modules() if isinstance(layer, torch.nn.Linear)] if measure else []
        hooks = [layer.register_forward_pre_hook(self._measure) for layer in linear]
        try:
            value = loss()
        finally:
            for hook in hooks:
                hook.remove()
        if not value.requires_grad:
            return False
        for parameter in self._parameters:
            parameter.grad = None
        value.backward()
        with torch.no_grad():
            used = [inputs for inputs in self._input_layers.values() if inputs.has_gradient]
            for inputs in used:
                inputs.take_gradient()
            self._adam.step()
            for inputs in used:
                inputs.apply_change()
        return True

    def _measure(self, layer: torch.nn.Linear, arguments: tuple[torch.Tensor, ...]) -> None:
        inputs = arguments[0]
        if inputs.requires_grad or inputs.ndim != 2 or layer.bias is None or not layer.bias.requires_grad:
            return
        if layer in self._input_layers:
            self._input_layers[layer].measure(inputs)
        else:
            self._input_layers[layer] = InputLayer(layer, inputs)
            self._adam.param_groups[0]["params"].append(self._input_layers[layer].change)
