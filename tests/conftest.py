import os
from pathlib import Path

import pytest
from hypothesis import settings

from harness import events

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# Drawing takes seconds a run. Set here, since fixtures of a wider scope run before any autouse one.
os.environ["MVI_ZOO_REPORT"] = "0"

# Tests get a user cache of their own, and each would compile the radiomics engine into it again.
os.environ.setdefault("MVI_ZOO_COMPILED", str(Path(__file__).parents[1] / ".pytest_cache" / "compiled"))

DATA = Path(os.environ.get("MVI_ZOO_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")).resolve()


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("no real test data: set MVI_ZOO_TEST_DATA")
    return DATA


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """No test writes into the checkout, or reads the developer's cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MVI_ZOO_CACHE", raising=False)
    # With no engine in reach, `--backend auto` means local processes whatever this machine has built.
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine.sock")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user-cache"))
    monkeypatch.setenv("HF_HOME", os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface")))


@pytest.fixture
def messages():
    """The text of each message that the test's commands have emitted so far."""
    texts = []

    def keep_message(event):
        if isinstance(event, events.Message):
            texts.append(event.text)

    with events.listening(keep_message):
        yield texts
