import pytest

from support.catalogs import overlay, registry
from support.commands import write_files


@pytest.fixture
def catalog(tmp_path):
    """`catalog(name=overlay_text, ...)` writes a catalog that always has `app`, and knows `db`."""

    def write(files=None, **overlays):
        base = {
            "registry.yaml": registry("app", "db"),
            "overlays/base.yaml": overlay("base", {"name": "app"}),
        }
        named = {f"overlays/{name}.yaml": text for name, text in overlays.items()}
        return write_files(tmp_path / "catalog", {**base, **named, **(files or {})})

    return write


@pytest.fixture
def components(cli):
    """The resolved components by name, in install order."""
    return lambda *args, **options: {
        each["name"]: each
        for each in cli("recipe", *args, "--format", "json", **options).ok().json["components"]
    }
