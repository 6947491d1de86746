"""What holds under Docker and under Apptainer alike."""

import json
import os
import signal
import socket
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.execution.containers.runs import WAITS, let_go, predictions, run, started, wait_until, waiting, workers
from tests.helpers import MEAN_DIFFERENCE, cli, clinical_cohort, image_cohort, write_entry

SQUASHES = """
def prepare(case, context):
    return {name: np.arcsinh(value) for name, value in case.features.items()}
"""

PRIES = """
import json, os, socket
from pathlib import Path
learn = fit

def works(action):
    try:
        action()
    except OSError:
        return False
    return True

def fit(train, context):
    given = context.settings
    context.record("read", [works(lambda: os.stat(path)) for path in given["read"]])
    context.record("wrote", works(lambda: Path(given["write"]).write_text("x")))
    context.record("connected", works(lambda: socket.create_connection(("127.0.0.1", given["port"]), 5).close()))
    context.record("changed_inputs", works(lambda: (Path(__file__).parent / "added").write_text("x")))
    import harness
    code = Path(harness.__file__).parents[1]
    context.record("code", sorted(p.relative_to(code).as_posix() for p in code.glob("*/*") if p.is_dir()))
    context.record("read_only", [bool(os.statvfs(path).f_flag & os.ST_RDONLY) for path in ("/", code)])
    context.record("secret", "s3cret" in str(os.environ))
    context.record("user", os.getuid())
    context.record("capabilities", Path("/proc/self/status").read_text().split("CapEff:")[1].split()[0])
    print("FOUND", json.dumps(context.records))
    return learn(train, context)
"""

LEAVES_LINKS = """
import os
from pathlib import Path
learn = fit

def fit(train, context):
    outputs, private = context.checkpoint_dir.parent, context.settings["private"]
    for folder in (outputs / "0", context.checkpoint_dir):
        (folder / "file").symlink_to(private + "/labels.csv")
        (folder / "folder").symlink_to(private)
        os.mkfifo(folder / "pipe")
        (folder / "locked").mkdir(mode=0)
    (context.checkpoint_dir / "state").write_text("kept")
    if context.settings["fail"]:
        (outputs / "error.json").symlink_to(private + "/labels.csv")
        os._exit(1)
    return learn(train, context)
"""


def settings(**values):
    lines = (f"{name} = {json.dumps(value)}" for name, value in values.items())
    return "\n".join(['needs = ["clinical"]', "[settings]", *lines])


def test_radiomics_predictions_match_local_ones_in_an_awkward_folder(backend, tmp_path):
    folder = tmp_path / 'a b, c: "d" $e 肝癌'
    benchmark = image_cohort(folder / "data")
    entry = write_entry(folder / "mean", MEAN_DIFFERENCE + SQUASHES, 'needs = ["radiomics"]')
    local = run([entry], benchmark, folder / "local", "--backend", "local")["mean"]
    contained = run([entry], benchmark, folder / "contained")["mean"]  # `auto` finds the image.

    assert (local["backend"], contained["backend"], contained["device"]) == ("local", backend, "cpu")
    assert len(set(predictions(folder / "local").values())) == 8
    assert predictions(folder / "contained") == pytest.approx(predictions(folder / "local"), abs=1e-6)
    assert contained["versions"]["numpy"] == version("numpy")
    image = cli("build", "--backend", backend).stdout.split()[3]
    for step in ("extract", "prepare", "fit"):
        results = (
            json.loads(path.read_text())["receipt"] for path in folder.glob(f".mvi-zoo-cache/{step}/*/.contents.json")
        )
        assert {(result["backend"], result["image"]) for result in results} == {("local", None), (backend, image)}


def test_an_entry_that_pries_gets_nowhere(backend, tmp_path, monkeypatch):
    benchmark = clinical_cohort(tmp_path / "data")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.setenv("TEST_SECRET", "s3cret")
    monkeypatch.setenv("ftp_proxy", "s3cret")
    monkeypatch.setenv("APPTAINERENV_TEST_SECRET", "s3cret")
    monkeypatch.setenv("APPTAINER_BIND", str(tmp_path))  # as many clusters set it
    read = [str(tmp_path / name) for name in ("data/cohort.csv", ".mvi-zoo-cache/prepare", ".mvi-zoo-cache/work")]
    write = str(tmp_path / "elsewhere" / "note")

    def found(name):
        run([entry], benchmark, name, "--backend", name)
        log = next(Path(name).rglob("fold-0/log.txt")).read_text()
        return json.loads(log.split("FOUND")[1].splitlines()[0])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        manifest = settings(read=read, write=write, port=listener.getsockname()[1])
        entry = write_entry("pries", MEAN_DIFFERENCE + PRIES, manifest)
        packages = ("contract", "execution", "imaging", "stats", "steps", "studies")
        assert found(backend) == {
            "read": [False] * 3,
            "wrote": False,
            "connected": False,
            "changed_inputs": False,
            "code": [*(f"harness/{package}" for package in packages), "zoo/common"],
            "read_only": [True, True],
            "secret": False,
            "user": os.getuid(),
            "capabilities": "0000000000000000",
        }
        assert not Path(write).exists()
        local = found("local")  # The same attempts succeed without a container.
        assert (local["read"], local["wrote"], local["connected"]) == ([True] * 3, True, True)


def test_links_and_pipes_that_a_job_leaves_are_dropped(backend, tmp_path):
    private = tmp_path / "private"
    private.mkdir()
    (private / "labels.csv").write_text('"the labels"')
    (private / "labels.csv").chmod(0o644)
    entries = [
        write_entry(name, MEAN_DIFFERENCE + LEAVES_LINKS, settings(private=str(private), fail=name == "fails"))
        for name in ("fails", "ends")
    ]
    found = run(entries, clinical_cohort("data"), "out", "--backend", backend, status=1)

    assert (found["fails"]["reason"], found["ends"]["status"]) == ("the job ended without a result", "ok")
    cache = Path(".mvi-zoo-cache")
    assert {path.name for path in cache.glob("fit/*/[!.]*")} == {"weights.safetensors"}
    assert {path.name for path in cache.glob("work/*/outputs/checkpoint/*")} == {"locked", "state"}
    assert (private / "labels.csv").stat().st_mode & 0o777 == 0o644


def test_each_failure_names_its_cause(backend, tmp_path):
    def entry(name, action, manifest=""):
        code = f"import os, time\n\ndef prepare(case, context):\n    {action}\n"
        return write_entry(name, code, f'needs = ["clinical"]\n{manifest}')

    entries = [
        entry("greedy", "kept = [b'x' * 2**24 for _ in range(40)]; time.sleep(60)"),
        entry("slow", "time.sleep(600)", "time_limit_minutes = 0.05"),
        entry("crashes", "os.kill(os.getpid(), 11)"),
        entry("raises", "open(__file__ + '.missing')"),
    ]
    found = run(entries, clinical_cohort("data"), "out", "--backend", backend, "--memory", 0.3, "--jobs", 1, status=1)

    assert {name: row["reason"] for name, row in found.items() if name != "raises"} == {
        "greedy": "ran out of memory at its limit of 0.3 GB; raise it with --memory",
        "slow": "stopped at its time limit of 3.0 s; raise it with --time-limit",
        "crashes": "crashed with signal 11 (Segmentation fault)",
    }
    assert found["raises"]["reason"].startswith("FileNotFoundError")
    logs = "".join(path.read_text() for path in Path("out").rglob("log.txt"))
    assert "method.py.missing" in logs
    assert str(tmp_path) not in logs + Path("out/results.json").read_text()


def test_no_job_outlives_the_coordinator_and_a_rerun_resumes(backend):
    command = [write_entry("waits", WAITS)], clinical_cohort("data"), "out", "--backend", backend
    with started(*command) as process:
        wait_until(lambda: len(waiting()) == 2, process)
        assert workers()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert not workers()
    for folder in waiting():
        (folder / "waiting").rename(folder / "earlier")
    with started(*command) as process:
        wait_until(lambda: len(waiting()) == 2, process)
        process.kill()
    wait_until(lambda: not workers())
    let_go()
    assert run(*command)["waits"]["resumed"]


def write_wheel(folder, name, release):
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{release}-py3-none-any.whl", "w") as wheel:
        info = f"{name}-{release}.dist-info"
        wheel.writestr(f"{name}.py", f"RELEASE = {release}")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {release}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


def test_an_entrys_requirements_reach_no_other_entry(backend, tmp_path, monkeypatch):
    write_wheel(tmp_path / "wheels", "joblib", "99.0")  # The shared image has another version.
    monkeypatch.setenv("MVI_ZOO_WHEELS", str(tmp_path / "wheels"))
    code = "import joblib\n\ndef prepare(case, context):\n    raise ValueError(getattr(joblib, 'RELEASE', 'shared'))\n"
    with_layer = write_entry("own", f"import joblib\nassert joblib.RELEASE == 99\n{MEAN_DIFFERENCE}")
    other = write_entry("other", code)
    broken = write_entry("broken")
    (with_layer / "requirements.txt").write_text(f"joblib==99.0  # {os.getpid()}: a layer that is not yet built\n")
    (broken / "requirements.txt").write_text("joblib==98.0\n")
    benchmark = clinical_cohort("data")
    rows = run([with_layer, other, broken], benchmark, "out", "--backend", backend, "--jobs", 1, status=1)

    assert (rows["own"]["versions"]["joblib"], rows["own"]["versions"]["numpy"]) == ("99.0", version("numpy"))
    assert "ValueError: shared" in Path("out/entries/other/log.txt").read_text()
    assert rows["broken"]["reason"] == (
        "its requirements.txt could not be installed: No matching distribution found for joblib==98.0"
    )
    # Without the wheel, a second build would fail.
    (tmp_path / "wheels" / "joblib-99.0-py3-none-any.whl").rename(tmp_path / "wheels" / "x-1-py3-none-any.whl")
    (with_layer / "method.py").write_text(code)
    run([with_layer], benchmark, "out", "--backend", backend, "--jobs", 1, status=1)
    assert "ValueError: 99.0" in Path("out/entries/own/log.txt").read_text()
