import os
import signal
import socket
import threading
from contextlib import suppress
from pathlib import Path

import pytest

import harness
from harness.commands.doctor import findings
from harness.execution.containers import inside
from harness.execution.containers.docker_host import DockerHost
from tests.execution.containers.runs import WAITS, arguments, let_go, rows, run, started, wait_until, waiting, workers
from tests.execution.stand_in_gpu import install_driver, install_torch
from tests.helpers import MEAN_DIFFERENCE, cli, clinical_cohort, clinical_rows, write_entry

pytestmark = pytest.mark.docker


def containers(client, folder):
    """Running or not."""
    found = client.api.containers(all=True, filters={"label": "mvi-zoo.job"})
    return [c["Id"] for c in found if any(Path(mount["Source"]).is_relative_to(folder) for mount in c["Mounts"])]


def test_a_container_has_its_limits_and_is_removed_on_ctrl_c(docker, tmp_path):
    command = [write_entry("waits", WAITS)], clinical_cohort("data"), "out", "--backend", "docker", "--memory", 1
    with started(*command) as process:
        wait_until(lambda: len(waiting()) == 2, process)
        details = docker.api.inspect_container(containers(docker, tmp_path)[0])
        process.send_signal(signal.SIGINT)
        process.wait(60)

    host = details["HostConfig"]
    assert (host["Memory"], host["MemorySwap"], host["ShmSize"]) == (2**30,) * 3
    assert f"OMP_NUM_THREADS={host['NanoCpus'] // 10**9}" in details["Config"]["Env"]
    mounts = {mount["Destination"]: mount["RW"] for mount in details["Mounts"]}
    assert mounts == {"/job/code": False, "/job/inputs": False, "/job/outputs": True}
    assert containers(docker, tmp_path) == []


class Relay:
    """A socket in front of the engine. Closing it is, to a client, the engine stopping."""

    def __init__(self, path, engine):
        self.engine = engine
        self.sockets = [socket.create_server(path, family=socket.AF_UNIX)]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        for each in self.sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _address = self.sockets[0].accept()
                far = socket.socket(socket.AF_UNIX)
                far.connect(self.engine)
                self.sockets += [near, far]
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)


def test_a_lost_engine_fails_the_job_and_a_rerun_resumes(docker, tmp_path, monkeypatch):
    command = [write_entry("waits", WAITS)], clinical_cohort("data"), "out", "--backend", "docker"
    relay = Relay("relay.sock", os.environ["DOCKER_HOST"].removeprefix("unix://"))
    with monkeypatch.context() as patch:
        patch.setenv("DOCKER_HOST", f"unix://{tmp_path}/relay.sock")
        with started(*command) as process:
            wait_until(lambda: len(waiting()) == 2, process)
            relay.close()
            assert process.wait(60) == 1
    assert rows("out")["waits"]["reason"] == "the Docker Engine stopped during the job; start it and run again"
    wait_until(lambda: not workers())
    let_go()
    assert run(*command)["waits"]["resumed"]
    assert containers(docker, tmp_path) == []


def test_a_failed_build_is_an_error_and_bad_input_comes_first(docker, tmp_path, monkeypatch):
    Path("requirements.txt").write_text("numpy==0.0.1\n")
    monkeypatch.setenv("MVI_ZOO_REQUIREMENTS", "requirements.txt")
    monkeypatch.setenv("MVI_ZOO_BASE", "mvi-zoo-test-base")
    Path("wheels").mkdir()
    Path("wheels/other-1-py3-none-any.whl").touch()
    monkeypatch.setenv("MVI_ZOO_WHEELS", "wheels")
    entry = write_entry("mean")
    table = clinical_rows()
    table[0]["mvi"] = "perhaps"

    stages = docker.images.list(filters={"label": "mvi-zoo.build"})
    refused = cli(*arguments([entry], clinical_cohort("bad", table), "out", "--backend", "docker"))
    assert (refused.returncode, "perhaps" in refused.stderr, "Building" in refused.stderr) == (2, True, False)
    failed = cli(*arguments([entry], clinical_cohort("data"), "out", "--backend", "docker"))
    assert failed.returncode == 2
    assert "could not be built: No matching distribution found for numpy==0.0.1" in failed.stderr
    assert not Path("out/results.json").exists()
    assert docker.images.list(filters={"label": "mvi-zoo.build"}) == stages
    assert "no image yet: run `mvi-zoo build --backend docker`" in cli("doctor").stdout


def test_doctor_finds_the_image(docker):
    said = cli("doctor").stdout
    assert f"Docker Engine {docker.version()['Version']}; image " in said
    assert "--backend auto uses docker" in said


def test_a_gpu_out_of_dockers_reach_is_reported(docker, monkeypatch):
    if "nvidia" in docker.info()["Runtimes"]:
        pytest.skip("this engine has the NVIDIA toolkit")
    install_driver(monkeypatch)
    install_torch(monkeypatch)
    assert "install the NVIDIA Container Toolkit" in cli("doctor").stdout


def test_a_driver_too_old_for_the_image_stops_the_networks_before_any_work(docker, monkeypatch):
    install_driver(monkeypatch, driver="550.54.15")
    monkeypatch.setattr("harness.execution.gpus.cuda_version", lambda libraries: 13)  # The small image has no torch.
    entry = write_entry("net", manifest='needs = ["clinical"]\ngpu = true')
    (row,) = harness.run(entry, benchmark=clinical_cohort("data"), out="out", backend="docker")["entries"]
    assert row["status"] == "failed" and "version 550, too old for CUDA 13" in row["reason"]
    assert not Path(".mvi-zoo-cache/prepare").exists()
    assert "build --cuda 12" in dict(findings())["Docker"]


def test_as_under_snap_a_job_gains_no_privileges_and_a_hidden_cache_is_explained(docker, monkeypatch):
    monkeypatch.setattr(DockerHost, "is_snap", True)
    code = MEAN_DIFFERENCE + "assert 'NoNewPrivs:\\t1' in open('/proc/self/status').read()"
    options = {"benchmark": clinical_cohort("data"), "out": "out", "backend": "docker"}
    assert harness.run(write_entry("mean", code), **options)["entries"][0]["status"] == "ok"
    monkeypatch.setattr(inside, "binds", lambda job, code: [inside.Bind(code.source / "out of sight", inside.CODE)])
    assert "sees only your home folder" in harness.run(write_entry("mean"), **options)["entries"][0]["reason"]
