import numpy as np
import pytest
import torch

from sb3_subgoals import NeighbourMemory
from sb3_subgoals.guidance.book import Book
from sb3_subgoals.guidance.costs import fit_usual_reward, is_dense
from sb3_subgoals.guidance.imitation import focal_cross_entropy
from sb3_subgoals.guidance.lessons import Teacher, Walk
from sb3_subgoals.guidance.optimiser import CentredAdam


def teach(teacher, memory, keys, rewarded=False, failed=False, actions=None, ongoing=False):
    actions = actions or keys[1:]
    memory.add(keys[:-1], actions, keys[1:])
    setbacks = np.arange(len(actions)) == len(actions) - failed
    walk = Walk(np.arange(len(actions)), np.array(keys), actions, setbacks, rewarded, True, ongoing)
    return dict(zip(*(array.tolist() for array in teacher.lesson(walk, memory, 0.25)), strict=True))


def test_a_rewarded_walk_is_shortened_and_its_detours_lead_back():
    lesson = teach(Teacher(), NeighbourMemory(), [0, 0, 1, 5, 1, 2, 3], rewarded=True)
    assert lesson == {1: 1, 3: pytest.approx(0.25 * 0.3**0.5), 4: 1, 5: 1}


def test_the_rewarded_step_is_kept_even_if_it_ends_in_a_familiar_state():
    assert set(teach(Teacher(), NeighbourMemory(), [0, 1, 2, 0], rewarded=True)) == {0, 1, 2}


def test_an_unrewarded_walk_aims_at_the_state_that_is_deepest_over_all_walks():
    teacher, memory = Teacher(), NeighbourMemory()
    teach(teacher, memory, [0, 4])
    assert set(teach(teacher, memory, [0, 1, 2, 3, 4])) == {0, 1, 2}


def test_it_works_with_a_full_memory():
    assert set(teach(Teacher(), NeighbourMemory(max_states=2), [0, 1, 2, 3, 4, 3])) == {0, 1, 2, 3}


def test_a_gamble_that_once_failed_is_not_taught():
    teacher, memory = Teacher(), NeighbourMemory()
    assert set(teach(teacher, memory, [0, 1, 9], failed=True, actions=[0, 1])) == {0}
    assert set(teach(teacher, memory, [0, 1, 2, 3], rewarded=True, actions=[0, 1, 0])) == {2}


def test_a_short_cut_that_seldom_works_loses_to_a_sure_way_round():
    keys, actions = [0, 3, 0, 1, 3, 4], [0, 0, 1, 0, 1]
    assert teach(Teacher(), NeighbourMemory(), keys, rewarded=True, actions=actions).keys() & {0, 2} == {0}
    memory = NeighbourMemory()
    memory.add([0], [0], [8], counts=[5])
    assert teach(Teacher(), memory, keys, rewarded=True, actions=actions).keys() & {0, 2} == {2}


def test_a_walk_under_way_is_not_counted_as_evidence():
    teacher, untaught = Teacher(), Teacher().to_arrays()
    assert teach(teacher, NeighbourMemory(), [0, 0, 0, 1, 9], failed=True, actions=[0, 0, 0, 1], ongoing=True)
    assert all(np.array_equal(teacher.to_arrays()[name], untaught[name]) for name in ("repeats", "hazards"))


@pytest.mark.parametrize("slip", [0, 0.7])
def test_routes_are_trusted_only_if_steps_repeat(slip):
    rng, teacher = np.random.default_rng(0), Teacher()
    actions = rng.choice([-1, 1], 300)
    moves = np.where(rng.random(300) < slip, rng.choice([-1, 0, 1], 300), actions)
    teach(teacher, NeighbourMemory(), [0, *moves.cumsum() % 7], actions=actions.tolist())
    assert teacher.routes_repeat == (slip == 0)


@pytest.mark.parametrize("scale", [0.01, 100])
def test_costs_of_time_and_effort_are_not_dense_rewards(scale):
    rng = np.random.default_rng(0)
    efforts, goal = rng.random(1000), 100 * (np.arange(1000) == 500)
    cases = [
        (goal, False),
        (goal - 1, False),
        (goal - 0.1 * efforts, False),
        (np.ones(1000), True),
        (-rng.random(1000), True),
    ]
    for rewards, dense in cases:
        rewards = (scale * rewards).astype(np.float32).astype(float)
        usual = fit_usual_reward(rewards, efforts)
        surprises = usual.surprise(rewards, efforts)
        assert is_dense(rewards, surprises, usual.tolerance) == dense
        assert dense or not usual.is_setback(surprises).any()


def test_a_book_forgets_old_lessons_and_survives_saving():
    book, copy = Book(capacity=5, max_lessons=2), Book(capacity=5, max_lessons=2)
    for rows in [1, 2], [3, 4], [5, 6]:
        book.add({"x": np.array(rows)}, np.array([1.0, 3.0]))
    copy.restore(book.to_arrays())
    for store in book, copy:
        drawn = store.columns["x"][store.draw(np.random.default_rng(0), 1, 4000, 1)].ravel()
        assert np.bincount(drawn) / 4000 == pytest.approx([0, 0, 0, 1 / 8, 3 / 8, 1 / 8, 3 / 8], abs=0.03)
    assert copy.lessons == 3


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
