"""Generative models of perception, and the observers derived from them."""

from . import networks, toolkit
from .causal_inference import CausalInference
from .change_detection import ChangeDetection
from .classification import Classification
from .cue_combination import CueCombination
from .discounting import Discounting
from .discrimination import Discrimination
from .estimation import Estimation
from .experiments.checking import Agreement
from .experiments.integral import Accuracy, Integral
from .generative import noises, parameters, settings
from .generative.noises import noise
from .generative.parameters import Parameter
from .joint import Joint
from .likelihood import Likelihood, Responses
from .model import Model
from .networks import NETWORKS, Network, posterior
from .numerics import compiling
from .observer import Observer
from .sameness import Sameness
from .toolkit.drawing import graph
from .trials import columns, design, displays, views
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
    "Joint",
    "Likelihood",
    "Model",
    "Network",
    "Parameter",
    "Observer",
    "Sameness",
    "VisualSearch",
    "graph",
    "noise",
    "posterior",
    "toolkit",
]
# What `fitting` and the command line build on. These may change between releases.
__all__ += ["Accuracy", "Agreement", "Integral", "Responses", "columns", "compiling", "design",
            "displays", "networks", "noises", "parameters", "settings", "views"]  # fmt: skip
