"""A job and all that it started end with the process that watches over it."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from harness.execution.job import Resources
from harness.execution.processes import forking, local
from harness.execution.processes.local import LocalBackend

pytestmark = pytest.mark.skipif(not forking.IS_SAFE, reason="no fork server on this system")

ROOT = Path(local.__file__).parents[3]
RESOURCES = Resources(1, 120, None)
# It stands in for a step's module. One child stays in the job's process group, and one leaves it.
STARTS_PROGRAMS = """
import json, os, re, subprocess
from pathlib import Path

children = [subprocess.Popen(["sleep", "600"], start_new_session=leaves).pid for leaves in (False, True)]
Path("draft").write_text(json.dumps([os.getpid(), *children]))
Path("draft").rename("pids")
if Path("hang").exists():
    re.match("(a+)+$", "a" * 99 + "b")  # This holds the interpreter's lock.
"""


class StubJob:
    def __init__(self, code, *, hangs=False):
        self.inputs = self.outputs = Path.cwd()
        self.log = Path("log").absolute()
        Path("stub.py").write_text(code)
        Path("job.json").write_text(json.dumps([["stub:step", {}]]))
        if hangs:
            Path("hang").touch()


@pytest.fixture
def servers(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    servers = forking.ForkServers()
    yield servers
    servers.close()
    for pid in job_and_children(wait=False):  # Only after a failure are any left.
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(pid).cwd() == str(Path.cwd()):
                os.kill(pid, 9)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (answer := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return answer


def job_and_children(wait=True):
    if wait:
        wait_for(Path("pids").exists)
    return json.loads(Path("pids").read_text()) if Path("pids").exists() else []


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def assert_all_end(pids):
    wait_for(lambda: not any(map(is_running, pids)))


@pytest.mark.parametrize("with_server", [False, True])
def test_a_forked_job_ends_with_its_supervisor(with_server, servers):
    running = forking.ForkingBackend(ROOT, (), (), servers).start(StubJob(STARTS_PROGRAMS, hangs=True), RESOURCES)
    pids = job_and_children()
    supervisor, server = psutil.Process(pids[0]).parents()[:2]
    if with_server:
        server.kill()
    supervisor.kill()
    assert "SIGKILL" in wait_for(running.poll).cause
    running.stop()
    assert_all_end(pids)


def test_a_forked_job_that_ends_by_itself_leaves_no_program_behind(servers):
    running = forking.ForkingBackend(ROOT, (), (), servers).start(StubJob(STARTS_PROGRAMS), RESOURCES)
    wait_for(running.poll)
    running.stop()
    assert not any(map(is_running, job_and_children()))


@pytest.mark.parametrize("coordinator_dies", [False, True])
def test_a_job_in_a_new_process_ends_with_its_coordinator(coordinator_dies, servers):
    running = LocalBackend(ROOT).start(StubJob(STARTS_PROGRAMS, hangs=True), RESOURCES)
    pids = job_and_children()
    if coordinator_dies:
        running.process.stdin.close()  # as the system would
        running.process.wait(60)
    else:
        running.stop()
    assert_all_end(pids)


def test_what_a_library_says_on_import_is_in_the_log_of_each_forked_job(servers):
    job = StubJob("import sys; print('Compiled code cannot be kept', file=sys.stderr)")
    for _ in range(2):
        running = forking.ForkingBackend(ROOT, ("stub",), (), servers).start(job, RESOURCES)
        wait_for(running.poll)
        running.stop()
        assert job.log.read_text().count("cannot be kept") == 1
