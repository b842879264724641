import pytest

from proxy.config.loading import load_servable


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads a text, or bytes, as the file `agentbar.toml`."""
    monkeypatch.chdir(tmp_path)

    def load(text, **flags):
        (tmp_path / "agentbar.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_servable("agentbar.toml", **flags)

    return load
