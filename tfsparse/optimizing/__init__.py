"""Finds the fastest version of a model within an accuracy budget, and compares models.

docs/internals/optimizing.md describes the method. Importing the package does not import TensorFlow.
"""

from tfsparse.optimizing.api import optimize
from tfsparse.optimizing.evaluation import Evaluation, ModelResult, evaluate
from tfsparse.optimizing.results import Candidate, Optimization

__all__ = ["Candidate", "Evaluation", "ModelResult", "Optimization", "evaluate", "optimize"]
