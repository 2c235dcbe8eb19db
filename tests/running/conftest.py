import pytest

from running.corpus import serialise
from running.graphs import sparse_network


@pytest.fixture
def network_file(tmp_path):
    path = tmp_path / "network.tflite"
    path.write_bytes(serialise(sparse_network))
    return path
