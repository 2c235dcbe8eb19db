"""The blocks that DepthShrinker's authors chose for MobileNetV2-1.4 on ImageNet, timed on a GPU."""

_KEPT = {
    "A": (0, 3, 4, 6, 8, 10, 11, 13, 14, 15, 16),
    "B": (3, 4, 10, 11, 13, 14, 15, 16),
    "C": (0, 3, 10, 11, 13, 14, 15, 16),
    "D": (3, 4, 13, 14, 15, 16),
    "E": (0, 3, 13, 14, 15, 16),
    "F": (),
}

PATTERNS = {name: tuple(block for block in range(17) if block not in kept) for name, kept in _KEPT.items()}
"""Which of MobileNetV2's 17 blocks each pattern merges, for `linearize`."""
