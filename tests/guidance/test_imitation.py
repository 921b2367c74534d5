import numpy as np
import pytest
import torch

from sb3_subgoals.guidance.demonstrations import DemonstrationBuffer
from sb3_subgoals.guidance.imitation import focal_cross_entropy
from sb3_subgoals.guidance.optimiser import CentredAdam


def test_a_buffer_forgets_old_demonstrations_and_survives_saving():
    buffer, copy = DemonstrationBuffer(capacity=5, max_count=2), DemonstrationBuffer(capacity=5, max_count=2)
    for rows, value in ([1, 2], 9), ([3, 4], 1), ([5, 6], 4):
        notes = {"weight": np.array([1.0, 3.0]), "value": np.full(2, value), "number": np.zeros(2)}
        buffer.add({"x": np.array(rows)}, notes)
    copy.restore(buffer.to_arrays())
    for store in buffer, copy:
        weights, lead = store.weights(baseline=0.5)
        assert dict(zip(store.columns["x"], weights, strict=True)) == {2: 0, 3: 1, 4: 3, 5: 4, 6: 12}
        assert store.count == 3 and lead == 0.5 + 3.5
        # A route worth a quarter of what the policy already gets is no longer taught.
        assert set(store.columns["x"][store.weights(baseline=4)[0] > 0]) == {5, 6}


def test_focal_cross_entropy_by_hand():
    log_p = torch.tensor([[0.25, 0.75], [0.25, 0.75]]).log()
    loss = focal_cross_entropy(log_p, torch.tensor([0, 1]), torch.tensor([[0.2], [0.0]]), torch.ones(2, 1))
    # The rows weigh 4 and 4/3; the first row's target is (0.9, 0.1).
    assert loss.item() == pytest.approx(-0.75 * (0.9 * np.log(0.25) + 0.1 * np.log(0.75)) - 0.25 * np.log(0.75))


def test_the_optimiser_learns_from_a_tiny_offset_input():
    torch.manual_seed(0)
    network = torch.nn.Linear(2, 1)
    inputs = torch.stack([torch.rand(256), 5 + 0.02 * torch.rand(256)], dim=1)
    labels, optimiser = (inputs[:, 1:] > 5.01).float(), CentredAdam(network)
    with torch.no_grad():
        network.weight.zero_(), network.bias.zero_()
    for step in range(500):
        optimiser.step(
            lambda: torch.nn.functional.binary_cross_entropy_with_logits(network(inputs), labels), measure=not step
        )
    assert ((network(inputs) > 0) == labels).float().mean() > 0.9
