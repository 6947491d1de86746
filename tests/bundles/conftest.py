import os

import pytest

from tests.bundles.hub_server import serve


@pytest.fixture
def hub(tmp_path):
    """`hub.env` points the real client, in a subprocess, at the loopback hub and a cache of its own."""
    with serve() as server:
        loopback = {
            "HF_ENDPOINT": server.url,
            "HF_HOME": str(tmp_path / "hf"),
            "HF_TOKEN": "hf_test",
            "NO_PROXY": "127.0.0.1",
        }
        server.env = os.environ | loopback | {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        yield server
