"""Running the command on a small cohort, and watching what it leaves behind."""

import json
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.helpers import COMMAND, MEAN_DIFFERENCE, cli, heed_ctrl_c, read_rows

# Saves a checkpoint and then waits, until the test puts a file called `go` beside it.
WAITS = (
    MEAN_DIFFERENCE
    + """
import time
learn = fit

def fit(train, context):
    (context.checkpoint_dir / "waiting").touch()
    while not (context.checkpoint_dir / "go").exists():
        time.sleep(0.05)
    return learn(train, context)
"""
)


def arguments(entries, benchmark, out, *options):
    jobs = () if "--jobs" in options else ("--jobs", 2)
    return ["run", *map(str, (*entries, "--benchmark", benchmark, "--out", out, *jobs, *options))]


def run(entries, benchmark, out, *options, status=0):
    """Returns each entry's row."""
    done = cli(*arguments(entries, benchmark, out, *options), timeout=900)
    assert done.returncode == status, done.stderr + done.stdout
    assert "Traceback" not in done.stderr
    return rows(out)


def rows(out):
    return {row["name"]: row for row in json.loads(Path(out, "results.json").read_text())["entries"]}


def predictions(out):
    return {(r["entry"], r["patient"]): float(r["probability"]) for r in read_rows(Path(out, "predictions.csv"))}


@contextmanager
def started(*command):
    words = [*COMMAND, *arguments(*command)]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, process=None):
    deadline = time.monotonic() + 120
    while not condition():
        assert not process or process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.05)


def waiting():
    """The checkpoint folders of the jobs that have begun to wait."""
    return [path.parent for path in Path(".mvi-zoo-cache").glob("work/*/outputs/checkpoint/waiting")]


def let_go():
    for folder in waiting():
        (folder / "go").touch()


def workers():
    """The processes, in any container, whose working folder is that of a waiting job."""
    processes = []
    folders = [checkpoint.parent for checkpoint in waiting()]
    for process in psutil.process_iter():
        with suppress(OSError):
            processes += [process for folder in folders if folder.samefile(f"/proc/{process.pid}/cwd")]
    return processes
