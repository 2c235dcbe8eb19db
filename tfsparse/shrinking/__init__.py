"""DepthShrinker (Fu et al., ICML 2022): without its activations, a block is one convolution."""

from tfsparse.shrinking.blocks import Block, find_blocks
from tfsparse.shrinking.expanding import expand
from tfsparse.shrinking.fitting import measure_costs, refit
from tfsparse.shrinking.linearizing import linearize
from tfsparse.shrinking.merging import merge
from tfsparse.shrinking.patterns import PATTERNS
from tfsparse.shrinking.savings import measure_savings, read_savings
from tfsparse.shrinking.search import chosen_blocks, search_model, with_searched_weights

__all__ = [
    "PATTERNS",
    "Block",
    "chosen_blocks",
    "expand",
    "find_blocks",
    "linearize",
    "measure_costs",
    "measure_savings",
    "merge",
    "read_savings",
    "refit",
    "search_model",
    "with_searched_weights",
]
