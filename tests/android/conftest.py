import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

PROPERTIES = {
    "ro.product.manufacturer": "Acme",
    "ro.product.model": "Phone 9",
    "ro.soc.model": "SM0001",
    "ro.product.cpu.abi": "arm64-v8a",
    "ro.build.version.release": "14",
    "ro.build.version.sdk": "34",
}


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


class StandInPhone:
    """Sets up the folder that stand_in_adb.py works in, and reads what happened there."""

    def __init__(self, root):
        self.root, self.storage = root, root / "data/local/tmp"
        self.storage.mkdir(parents=True)
        (root / "calls").touch()
        adb = [sys.executable, "-IS", Path(__file__).with_name("stand_in_adb.py"), root]
        script(root / "platform-tools/adb", f'exec {shlex.join(map(str, adb))} "$@"')
        script(root / "bin/taskset", 'shift; exec "$@"')
        self.attach()
        self.set_properties({})
        self.set_cores({0: 1800, 1: 1800, 2: 2400, 3: 2400, 10: 3000})

    def attach(self, devices=None, fault=None):
        state = {"devices": {"A1": "device"} if devices is None else devices, "fault": fault}
        (self.root / "state.json").write_text(json.dumps(state))

    def set_properties(self, changes):
        lines = "\n".join(f"[{name}]: [{value}]" for name, value in (PROPERTIES | changes).items())
        script(self.root / "bin/getprop", f"echo '{lines}'")

    def set_cores(self, megahertz, **others):
        shutil.rmtree(self.root / "sys", ignore_errors=True)
        kilohertz = {core: 1000 * value for core, value in megahertz.items()}
        for name, values in {"cpufreq/cpuinfo_max_freq": kilohertz, **others}.items():
            for core, value in values.items():
                path = self.root / f"sys/devices/system/cpu/cpu{core}/{name}"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(f"{value}\n")

    def calls(self, holding=""):
        calls = (" ".join(json.loads(line)) for line in (self.root / "calls").read_text().splitlines())
        return [call for call in calls if holding in call]

    def files(self):
        return list(self.storage.iterdir())


@pytest.fixture(autouse=True)
def phone(tmp_path, monkeypatch):
    """Every test here finds the stand-in first on the PATH, so none can reach a real phone."""
    phone = StandInPhone(tmp_path / "phone")
    monkeypatch.setenv("PATH", str(phone.root / "platform-tools"), prepend=os.pathsep)
    for name in ("ANDROID_HOME", "ANDROID_NDK_HOME", "ANDROID_NDK_ROOT", "ANDROID_SERIAL"):
        monkeypatch.delenv(name, raising=False)
    return phone
