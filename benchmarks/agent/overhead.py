"""CPU time a step inside the env, and outside it, with a small memory and with a large one.

python -m benchmarks.agent.overhead
"""

import time

from benchmarks.agent.tasks import Tally, fixed_minigrid, montezuma
from benchmarks.timing import print_table
from sb3_subgoals import SubgoalAgent
from sb3_subgoals.encoders import AtariRam

LARGE, STEPS = 100_000, 10_000


def measure(name, env, states=0, **options):
    env = Tally(env)
    agent = SubgoalAgent(env, seed=0, **options).learn(3000)  # compiles, and lets the encoder settle
    while len(agent.memory) < states:
        agent.learn(5000, reset_num_timesteps=False)
    env.seconds, started = 0.0, time.process_time()
    agent.learn(STEPS, reset_num_timesteps=False)
    outside = time.process_time() - started - env.seconds
    return [name, f"{len(agent.memory):,}", *(f"{1e6 * seconds / STEPS:.0f}" for seconds in (outside, env.seconds))]


def rows():
    yield measure("DoorKey-16x16, `MiniGridPose(door_ahead=True)`", fixed_minigrid("MiniGrid-DoorKey-16x16-v0", 0))
    yield measure("DoorKey-16x16, 7x7 view", fixed_minigrid("MiniGrid-DoorKey-16x16-v0", 0, "view"))
    crowded = fixed_minigrid("MiniGrid-KeyCorridorS6R3-v0", 0, "grid")
    yield measure("KeyCorridorS6R3, whole grid", crowded, LARGE, encoder="exact")
    yield measure("Montezuma, 5 RAM bytes", montezuma())
    yield measure("Montezuma, all RAM bytes", AtariRam(montezuma().env, addresses=range(128)), LARGE)


if __name__ == "__main__":
    print_table(["Env and keys", "States", "Agent, µs a step", "Env, µs a step"], rows())
