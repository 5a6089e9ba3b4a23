"""Generative models of perception, and the observers derived from them."""

from .causal_inference import CausalInference
from .change_detection import ChangeDetection
from .classification import Classification
from .cue_combination import CueCombination
from .discounting import Discounting
from .discrimination import Discrimination
from .drawing import graph
from .estimation import Estimation
from .inference.elimination import posterior
from .networks import NETWORKS, Network
from .noises import noise
from .observer import Observer
from .sameness import Sameness
from .visual_search import VisualSearch

ZOO: dict[str, type[Observer]] = {
    "estimation": Estimation,
    "cue-combination": CueCombination,
    "discrimination": Discrimination,
    "classification": Classification,
    "discounting": Discounting,
    "visual-search": VisualSearch,
    "causal-inference": CausalInference,
    "sameness": Sameness,
    "change-detection": ChangeDetection,
}
"""The models by their command-line names."""

__all__ = [
    "NETWORKS",
    "ZOO",
    "CausalInference",
    "ChangeDetection",
    "Classification",
    "CueCombination",
    "Discounting",
    "Discrimination",
    "Estimation",
    "Network",
    "Observer",
    "Sameness",
    "VisualSearch",
    "graph",
    "noise",
    "posterior",
]
