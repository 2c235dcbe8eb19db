import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

pytestmark = pytest.mark.slow

# Saves every replica's own copy of the pruned kernels as each stage's loop ends.
SCRIPT = """
import sys, numpy as np, tensorflow as tf, tfsparse
from tfsparse.training import loop
recipe, data, out, record, devices = sys.argv[1:]
strategy = None
if devices == "2":
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
train = loop._Loop.train
def recorded(self):
    train(self)
    np.save(record, self.lesson.model.get_layer("block1_pointwise").kernel.value.values)
loop._Loop.train = recorded
result = tfsparse.train(recipe, data, out, strategy=strategy)
print(result.stages[-1].accuracy)
"""


def start(recipe, colours, folder, record, devices, **environment):
    command = [sys.executable, "-c", SCRIPT, recipe, colours, folder / "run", folder / record, devices]
    return subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True)


def finish(*processes):
    try:
        return [process.communicate(timeout=600)[0].strip() for process in processes]
    finally:
        for process in processes:
            process.kill()


def assert_alike_and_pruned(first, second):
    assert np.mean(first == 0) == 0.75
    assert np.array_equal(first, second)


def test_mirrored_on_two_logical_cpus(recipe, colours, tmp_path):
    assert finish(start(recipe, colours, tmp_path, "kernels.npy", "2")) == ["1.0"]
    assert_alike_and_pruned(*np.load(tmp_path / "kernels.npy"))


def test_two_workers_on_loopback(recipe, colours, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
    configs = [json.dumps({"cluster": cluster, "task": {"type": "worker", "index": i}}) for i in (0, 1)]
    workers = [start(recipe, colours, tmp_path, f"{i}.npy", "1", TF_CONFIG=configs[i]) for i in (0, 1)]
    assert finish(*workers) == ["1.0", "1.0"]
    assert_alike_and_pruned(*(np.load(tmp_path / f"{i}.npy")[0] for i in (0, 1)))
