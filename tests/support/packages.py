"""Real packages, built as wheels and installed into a folder of their own."""

import subprocess
import sys
from textwrap import dedent

from hatchling.builders.wheel import WheelBuilder


def install(folder, files):
    """Returns the folder to put on the import path."""
    for name, text in files.items():
        (path := folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text))
    [wheel] = WheelBuilder(str(folder / "source")).build(directory=str(folder), versions=["standard"])
    target = folder / "site-packages"
    options = ["--offline", "--no-deps", "--no-cache", "--python", sys.executable, "--target", target]
    subprocess.run([sys.executable, "-m", "uv", "pip", "install", "-q", *options, wheel], check=True)
    return target
