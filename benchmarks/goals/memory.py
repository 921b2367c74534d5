"""Goal guidance's memory on PointMaze Large, and on a maze of over ten times its area.

python -m benchmarks.goals.memory
"""

import numpy as np
import torch
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.goals.tasks import make_learner, point_maze
from benchmarks.timing import print_table
from sb3_subgoals import SubgoalCallback, VecSubgoalReward


def tiled(rows, columns):
    """Copies of Large, with a gap in each wall between two of them."""
    large = np.array(point_maze("Large").unwrapped.maze.maze_map)
    cells = np.tile(large, (rows, columns))
    for row in range(len(large), len(cells), len(large)):
        cells[row - 1 : row + 1, 1 :: large.shape[1]] = 0
    for column in range(large.shape[1], cells.shape[1], large.shape[1]):
        cells[1 :: len(large), column - 1 : column + 1] = 0
    return cells.tolist()


def measure(cells, steps):
    env = VecSubgoalReward(make_vec_env(lambda: point_maze("Large", maze_map=cells), 8))
    make_learner("ppo", env, 10_100).learn(steps, SubgoalCallback())
    graph = env.attachment.goals.teacher.graph
    return [np.equal(cells, 0).sum(), steps, len(graph), graph.nbytes, graph.nbytes // len(graph)]


if __name__ == "__main__":
    torch.set_num_threads(1)
    rows = [measure(tiled(1, 1), 20_480), measure(tiled(3, 4), 122_880)]
    print_table(["Free squares", "Steps", "Cells", "Bytes of the graph", "Bytes a cell"], rows)
