"""Tasks seen through a camera or a game's screen, and a CNN small enough for one core."""

import gymnasium as gym
import numpy as np
import torch
from minigrid.wrappers import ImgObsWrapper, RGBImgPartialObsWrapper
from stable_baselines3.common.atari_wrappers import WarpFrame
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

SIDE = 42


def rendered(env):
    """A MiniGrid agent's view as a picture."""
    return ImgObsWrapper(RGBImgPartialObsWrapper(env.env, tile_size=SIDE // 7))


def doom_screen(env):
    """ViZDoom's frame, without the game's variables."""
    import cv2

    def shrink(observation):
        return cv2.resize(observation["screen"], (SIDE, SIDE), interpolation=cv2.INTER_AREA)

    return gym.wrappers.TransformObservation(env, shrink, gym.spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8))


def atari_screen(env):
    return WarpFrame(env, SIDE, SIDE)


class SmallCnn(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 128)
        self.layers = torch.nn.Sequential(
            torch.nn.Conv2d(space.shape[0], 16, 6, stride=3), torch.nn.ReLU(),
            torch.nn.Conv2d(16, 32, 3, stride=2), torch.nn.ReLU(),
            torch.nn.Flatten(), torch.nn.Linear(32 * 6 * 6, 128), torch.nn.ReLU(),
        )  # fmt: skip

    def forward(self, frames):
        return self.layers(frames)
