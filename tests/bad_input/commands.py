"""Runs the command line many times over, each time in a forked process, so that it is imported only once.

`python -m bad_input.commands` reads a JSON list of arguments from each line, and prints how that run ended.
"""

import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NamedTuple


class Result(NamedTuple):
    status: int
    stdout: str
    stderr: str


class Commands:
    def __init__(self):
        root = Path(__file__).parents[1]
        self._server = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=root,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __call__(self, *arguments, largest_file=None, stdout=None):
        """With `largest_file`, a write past that many bytes fails as it would on a full disk."""
        request = [str(Path.cwd()), list(map(str, arguments)), largest_file, stdout]
        print(json.dumps(request), file=self._server.stdin, flush=True)
        return Result(*json.loads(self._server.stdout.readline()))

    def close(self):
        self._server.communicate()


def _run(main, folder, arguments, largest_file, stdout):
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        if not (child := os.fork()):
            status = 99
            try:
                os.chdir(folder)
                os.dup2(os.open(stdout, os.O_WRONLY) if stdout else out.fileno(), 1)
                os.dup2(err.fileno(), 2)
                signal.alarm(60)
                if largest_file:
                    resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
                sys.argv[1:] = arguments
                main()
            except SystemExit as ending:
                status = ending.code or 0
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(status)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        out.seek(0), err.seek(0)
        return status, out.read().decode(), err.read().decode()


def _serve():
    sys.modules.update(tensorflow=None, keras=None)
    import rich.table  # noqa: F401
    import typer.testing

    from tfsparse import benchmark, classify, cli, inspection  # noqa: F401

    benchmark.TURN_SECONDS, inspection._SECONDS = 1e-4, 0
    typer.testing.CliRunner().invoke(cli.app, ["bench", "--threads=0"])  # Typer imports more as it parses.
    for line in sys.stdin:
        print(json.dumps(_run(cli.main, *json.loads(line))), flush=True)


if __name__ == "__main__":
    _serve()
