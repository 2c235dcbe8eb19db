"""`stand_in_adb.py FOLDER ARGS...` is `adb` (devices, shell, push, pull) for a phone that is a folder.

As in the real one, `shell` joins its arguments with spaces, gives them to a shell and passes on the exit
code, and a failed transfer reports on standard output. An aarch64 program runs under qemu.

FOLDER/state.json has "devices", a state by serial, and "fault": a kind, and text in the call that meets it.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

ROOT, ARGUMENTS = Path(sys.argv[1]), sys.argv[2:]
STATE = json.loads((ROOT / "state.json").read_text())


def on_phone(text):
    for folder in ("/data/local/tmp", "/sys/devices"):
        text = text.replace(folder, f"{ROOT}{folder}")
    return text


def devices():
    print("* daemon not running; starting now at tcp:5037\n* daemon started successfully", file=sys.stderr)
    print("List of devices attached", *map("\t".join, STATE["devices"].items()), "", sep="\n")


def shell(*words):
    environment = {**os.environ, "PATH": f"{ROOT}/bin:{os.environ['PATH']}"}
    return subprocess.run(["sh", "-c", on_phone(" ".join(words))], cwd=ROOT, env=environment).returncode


def push(local, remote):
    content, target = Path(local).read_bytes(), Path(on_phone(remote))
    if content[:4] == b"\x7fELF" and content[18] == 183:
        program = Path(shutil.copy(local, f"{target}.aarch64"))
        content = f'#!/bin/sh\nexec qemu-aarch64 -cpu cortex-a76 {shlex.quote(str(program))} "$@"\n'.encode()
    target.write_bytes(content)
    print(f"{local}: 1 file pushed, 0 skipped. 30.0 MB/s ({len(content)} bytes in 0.001s)")


def pull(remote, local):
    if not Path(on_phone(remote)).exists():
        print(f"adb: error: failed to stat remote object '{remote}': No such file or directory")
        return 1
    shutil.copyfile(on_phone(remote), local)
    print(f"{remote}: 1 file pulled, 0 skipped.")
    return 0


def suffer(kind, command, arguments):
    if kind == "hang":
        (ROOT / "hanging").touch()
        time.sleep(30)
    if kind == "full" and command == "push":
        local, remote = arguments
        cause = "remote write failed: No space left on device"
        print(f"adb: error: failed to copy '{local}' to '{remote}': {cause}")
        return 1
    if kind == "full":
        Path(on_phone(shlex.split(arguments[0])[3])).symlink_to("/dev/full")  # The runner's output file.
        return shell(*arguments)
    (ROOT / "state.json").write_text(json.dumps({**STATE, "devices": {}}))
    return {"unplug": 255 if command == "shell" else 1, "unplug_silently": 0}[kind]


def main():
    with (ROOT / "calls").open("a") as calls:
        print(json.dumps(ARGUMENTS), file=calls)
    if ARGUMENTS == ["devices"]:
        return devices()
    flag, serial, command, *arguments = ARGUMENTS
    assert flag == "-s"
    if serial not in STATE["devices"]:
        return f"adb: device '{serial}' not found"
    if STATE["devices"][serial] != "device":
        return f"adb: device {STATE['devices'][serial]}."
    kind, trigger = STATE["fault"] or (None, None)
    if kind and trigger in " ".join(ARGUMENTS):
        return suffer(kind, command, arguments)
    return {"shell": shell, "push": push, "pull": pull}[command](*arguments)


sys.exit(main())
