"""Code is compiled once, whichever copy of it a job runs."""

import os
import resource
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness.commands.features import write_features
from harness.execution.containers import inside
from harness.execution.options import RunOptions
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from tests.helpers import image_cohort, image_rows

KERNEL = """
from harness.imaging.radiomics_engine.compiled import compiled

@compiled("(int64,)")
def scaled(value):
    return {factor} * value

print(scaled(21), "loaded" if scaled.stats.cache_hits else "compiled")
"""


def start(folder, factor=2, kept="kept", **options):
    """A job, from a new read-only copy of the code."""
    Path(folder).mkdir()
    Path(folder, "kernel.py").write_text(KERNEL.format(factor=factor))
    Path(folder).chmod(0o500)
    Path("temporary").mkdir(exist_ok=True)
    environment = os.environ | {"MVI_ZOO_COMPILED": kept, "TMPDIR": str(Path("temporary").absolute())}
    command = [sys.executable, f"{folder}/kernel.py"]
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


def output_of(job):
    return job.communicate()[0].strip()


def test_of_two_jobs_at_once_one_compiles_and_an_edit_is_noticed():
    assert sorted(map(output_of, [start("first"), start("second")])) == ["42 compiled", "42 loaded"]
    assert output_of(start("edited", factor=3)) == "63 compiled"
    assert [path.name for path in Path("first").iterdir()] == ["kernel.py"]


@pytest.mark.thorough
def test_without_a_writable_folder_a_job_compiles_for_itself_and_says_so():
    Path("file").touch()
    warning, answer = output_of(start("job", kept="file/kept")).splitlines()
    assert "MVI_ZOO_COMPILED" in warning and answer == "42 compiled"
    assert not list(Path("temporary").iterdir())


@pytest.mark.thorough
@pytest.mark.parametrize("largest_file", [0, 2000], ids=["no room at all", "no room for machine code"])
def test_a_full_disk_costs_only_time(largest_file):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))

    *_, warning, answer = output_of(start("full", preexec_fn=limit_files)).splitlines()
    assert "cannot be kept" in warning and answer == "42 compiled"
    assert output_of(start("with room")) == "42 compiled"


@pytest.mark.thorough
def test_the_command_says_once_that_code_cannot_be_kept(monkeypatch, messages):
    Path("file").touch()
    monkeypatch.setenv("MVI_ZOO_COMPILED", str(Path("file/kept").absolute()))
    benchmark = BenchmarkFile.open(image_cohort(".", image_rows(".", patients=2)))
    table = write_features(benchmark, Path("features.csv"), RunOptions("local", jobs=2))
    assert (len(table.features), table.lesions) == (107, 2)
    assert " ".join(messages).count("cannot be kept") == 1


DAMAGES = {
    "empty machine code": ("*.nbc", lambda content: b""),
    "changed machine code": ("*.nbc", lambda content: content.replace(b"\x7fELF", bytes(4))),
    "half an index": ("*.nbi", lambda content: content[: len(content) // 2]),
    "garbled digests": ("digests.txt", lambda content: b"\xff" * len(content)),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_code_is_compiled_again_and_kept(damage, monkeypatch):
    monkeypatch.setenv("MVI_ZOO_COMPILED", "kept")
    Path("kernel.py").write_text(f"{KERNEL.format(factor=2)}# {damage}")  # Each file gets a folder of its own.

    def load():
        scaled = runpy.run_path(str(Path("kernel.py").absolute()), run_name=__name__)["scaled"]
        return scaled(21), bool(scaled.stats.cache_hits)

    assert load() == (42, False)
    pattern, change = DAMAGES[damage]
    [path] = Path("kept").rglob(pattern)
    path.write_bytes(change(path.read_bytes()))
    assert [load(), load()] == [(42, False), (42, True)]


def test_a_new_copy_of_the_whole_engine_compiles_nothing():
    import harness.imaging.radiomics_engine.measure

    shutil.copytree(Path(harness.__file__).parent, "copy/harness", ignore=shutil.ignore_patterns("__pycache__"))
    script = """if True:
        from numba.core.event import install_recorder
        with install_recorder("numba:compile") as compilations:
            import harness.imaging.radiomics_engine.measure
        print(len(compilations.buffer), harness.__file__)
    """
    printed = subprocess.check_output([sys.executable, "-c", script], cwd="copy", text=True)
    assert printed.split() == ["0", str(Path("copy/harness/__init__.py").resolve())]


def test_the_coordinator_does_not_import_numba():
    modules = "harness.cli, harness.commands.run, harness.commands.features, harness.imaging.radiomics"
    script = f"import sys, {modules}; print({{'numba', 'radiomics'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_a_container_can_keep_compiled_code_only_where_it_is_given_the_folder():
    job = SimpleNamespace(inputs=Path("in"), outputs=Path("out"))
    resources = SimpleNamespace(threads=1, gpu=None)
    for folder, expected in ((Path("kept"), inside.COMPILED), (None, None)):
        code = inside.CodeFolders(Path("code"), folder)
        writable = {bind.target for bind in inside.binds(job, code) if bind.writable}
        assert writable == {inside.OUTPUTS, expected} - {None}
        assert inside.environment(resources, code).get("MVI_ZOO_COMPILED") == expected
