"""The arms: what wraps the env, and which callback goes to ``learn``."""

import json
from unittest.mock import patch

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnvWrapper

from sb3_subgoals import Planner, SubgoalCallback, VecSubgoalReward
from sb3_subgoals.encoders import make_encoder
from sb3_subgoals.encoders.actions import ActionCoder
from sb3_subgoals.guidance.events import SubgoalEvents


class FirstVisit(VecEnvWrapper):
    """The baseline: 0.005 for each key that is new to the episode, with the plugin's own encoder."""

    def __init__(self, venv, ignore=None):
        super().__init__(venv)
        self.ignore = ignore

    def reset(self):
        observations = self.venv.reset()
        self.encoder = make_encoder(self.observation_space, ignore=self.ignore)
        self.code_actions = ActionCoder(self.action_space)
        self.seen = [{key} for key in self.encoder.encode(observations).tolist()]
        return observations

    def step_async(self, actions):
        self.actions = actions
        self.venv.step_async(actions)

    def step_wait(self):
        observations, rewards, dones, infos = self.venv.step_wait()
        self.encoder.adapt(observations, self.code_actions(self.actions), dones, rewards)
        rewards = rewards.astype(np.float32)
        for row, key in enumerate(self.encoder.encode(observations).tolist()):
            if dones[row]:
                self.seen[row] = set()
            elif key not in self.seen[row]:
                rewards[row] += 0.005
            self.seen[row].add(key)
        return observations, rewards, dones, infos


def plugin(**options):
    return lambda venv, **shared: (VecSubgoalReward(venv, **options, **shared), [SubgoalCallback()])


class RandomSubgoals(BaseCallback):
    """Moves each event to a random step of its episode, and makes random states the subgoals."""

    def _on_training_start(self):
        find, states, rng = SubgoalEvents.find, SubgoalEvents.states, np.random.default_rng(self.model.seed)

        def shuffled(events, slots, episode, *flags):
            return find(events, slots, episode, *flags)[np.argsort(episode + rng.random(len(episode)))]

        def random_states(events):
            keys = self.training_env.memory.keys
            return rng.choice(keys, min(len(states(events)), len(keys)), replace=False)

        self.patch = patch.multiple(SubgoalEvents, find=shuffled, states=random_states)
        self.patch.start()

    def _on_step(self):
        return True

    def _on_training_end(self):
        self.patch.stop()


def random_subgoals(venv, **shared):
    return VecSubgoalReward(venv, **shared), [SubgoalCallback(), RandomSubgoals()]


def more_epochs(venv):
    """PPO with twice the epochs: 16 more gradient steps a rollout, where guidance takes 14. Bonuses stay on."""
    return VecSubgoalReward(venv), [SubgoalCallback(guidance=False), DoubleEpochs()]


class DoubleEpochs(BaseCallback):
    def _on_training_start(self):
        self.model.n_epochs *= 2

    def _on_step(self):
        return True


def planner_first(venv):
    """A planner takes the first 512 steps, with 500 model calls for each."""
    planner = Planner(venv, budget=500, seed=0)
    return VecSubgoalReward(venv), [SubgoalCallback(demonstrator=planner, demonstration_steps=512)]


ABLATIONS = {
    "no-visit-bonus": plugin(visit_bonus=0),
    "heterogeneity-bonus": plugin(exploration_bonus=0.02),
    "no-subgoals": plugin(k=0),
    "random-subgoals": random_subgoals,
    "no-bonuses": plugin(visit_bonus=0, subgoal_bonus=0),
    "extra-steps-only": more_epochs,
}
ARMS = {
    "plain": lambda venv, **shared: (venv, []),
    "first-visit": lambda venv, **shared: (FirstVisit(venv, **shared), []),
    "paper": plugin(scheme="paper"),
    "ours": plugin(),
    "planner-first": planner_first,
    **ABLATIONS,
}


def make_arm(name):
    """One of ``ARMS``, or ours with one wrapper option, given in JSON as in ``visit_bonus=0.02``."""
    option, _, value = name.partition("=")
    return plugin(**{option: json.loads(value)}) if value else ARMS[name]
