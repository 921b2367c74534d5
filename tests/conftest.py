import multiprocessing

import torch
from hypothesis import settings

torch.set_num_threads(1)
# Each SubprocVecEnv worker would otherwise spend seconds importing torch.
multiprocessing.set_forkserver_preload(["stable_baselines3", "tests.support"])
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
