"""The part that runs under qemu: one marked inference for each job in FOLDER/jobs.json."""

import json
import os
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, load_delegate


def main(folder: Path) -> None:
    for index, job in enumerate(json.loads((folder / "jobs.json").read_text())):
        delegates = [load_delegate(job["library"], job["options"])] if job["library"] else []
        interpreter = Interpreter(job["model"], experimental_delegates=delegates, num_threads=1)
        interpreter.allocate_tensors()
        with np.load(folder / f"{index}.inputs.npz") as inputs:
            for details, values in zip(interpreter.get_input_details(), inputs.values(), strict=True):
                interpreter.set_tensor(details["index"], values)
        interpreter.invoke()  # The first run also sets things up.
        os.getppid()  # The plugin's marker.
        interpreter.invoke()
        os.getppid()
        outputs = [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]
        np.savez(folder / f"{index}.outputs.npz", *outputs)
        (folder / f"{index}.maps").write_text(Path("/proc/self/maps").read_text())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
