"""The packs of rules that ship with Checkrein. Like any pack, each is a function that returns its TOML file."""

from functools import partial
from pathlib import Path


def _file(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.toml")


cloud = partial(_file, "cloud")
containers = partial(_file, "containers")
databases = partial(_file, "databases")
deploy = partial(_file, "deploy")
files = partial(_file, "files")
git = partial(_file, "git")
secrets = partial(_file, "secrets")
