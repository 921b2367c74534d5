"""Montezuma's Revenge with RAM keys and no sticky actions. A video and the subgoals on its route go to out/.

python examples/agent_montezuma.py [steps]
"""

import sys
from pathlib import Path

import ale_py
import gymnasium as gym
from PIL import Image

from sb3_subgoals import SubgoalAgent
from sb3_subgoals.encoders import AtariRam
from sb3_subgoals.plots import plot_gallery

OUT = Path("out")
SAVED = OUT / "montezuma.zip"
gym.register_envs(ale_py)


def montezuma(**arguments):
    env = gym.make("ALE/MontezumaRevenge-v5", obs_type="ram", repeat_action_probability=0, **arguments)
    # The room, x / 8, y / 16, the inventory, and the items left in the room.
    return AtariRam(env, addresses=[3, 42, 43, 65, 66], divisors=[1, 8, 16, 1, 1])


if not SAVED.exists():
    SubgoalAgent(montezuma(), seed=0, verbose=1).learn(int(sys.argv[1]) if sys.argv[1:] else 150_000).save(SAVED)
agent = SubgoalAgent.load(SAVED)

env, subgoals = montezuma(render_mode="rgb_array"), set(agent.subgoals.tolist())
observation, _ = env.reset()
state, score, over, video, gallery, last_reward = None, 0, False, [], {}, 0
while not over and len(video) < 5000:
    action, state = agent.predict(observation, state)
    observation, reward, terminated, truncated, info = env.step(int(action))
    video.append(env.render())
    score, over, last_reward = score + reward, terminated or truncated, len(video) if reward else last_reward
    if info["state_key"] in subgoals:
        gallery.setdefault(info["state_key"], video[-1])

first, *rest = (Image.fromarray(frame) for frame in video[: last_reward + 30 : 3])
first.save(OUT / "agent-montezuma.gif", save_all=True, append_images=rest, duration=60, loop=0)
if gallery:
    plot_gallery(dict(list(gallery.items())[:12])).savefig(OUT / "agent-montezuma.png", dpi=80)
print(f"Score {score:.0f}, through {len(gallery)} of {len(subgoals)} subgoals. See {OUT}/agent-montezuma.*")
