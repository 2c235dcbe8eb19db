from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

class Layer:
    def __init__(
        self,
        kind: str,
        filter: ArrayLike | None,
        bias: ArrayLike | None,
        stride: Sequence[int],
        dilation: Sequence[int],
        same: bool,
        padding: Sequence[int],
        low: float,
        high: float,
        isa: str,
        threads: int,
        /,
    ) -> None: ...
    def run(self, inputs: Sequence[ArrayLike], /) -> NDArray[np.float32]: ...

def isas() -> list[str]: ...
def peak_gflops(isa: str, /) -> float: ...
