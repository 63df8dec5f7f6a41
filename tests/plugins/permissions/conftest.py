import pytest


@pytest.fixture(autouse=True)
def workspace(home, project, monkeypatch):
    """~/project, with the few files that the cases count on."""
    folder = home / "project"
    for name in ("src/app.py", "tests/test_app.py", "README.md", "package.json", ".env"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    monkeypatch.chdir(folder)
    return folder
