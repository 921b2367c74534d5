"""Online planning with subgoals, on compiled forward models and on any Gymnasium env."""

from sb3_subgoals.planning.planner import Planner
from sb3_subgoals.planning.settings import MCTS, QDSMCTS, SMCTS, ArchiveSettings
from sb3_subgoals.planning.simulators.models import ForwardModel, forward_model

__all__ = ["MCTS", "QDSMCTS", "SMCTS", "ArchiveSettings", "ForwardModel", "Planner", "forward_model"]
