"""Runs the named benchmarks, or all, each in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

# No peer may trace, report or look for a newer version of itself.
os.environ.update(PYDANTIC_AI_NO_BANNER="1", PYDANTIC_AI_NO_VERSION_CHECK="1", DO_NOT_TRACK="1")
os.environ.update(LANGSMITH_TRACING="false", OPENAI_AGENTS_DISABLE_TRACING="1", AWS_EC2_METADATA_DISABLED="true")
for name in list(os.environ):
    if name.startswith(("CHECKREIN_", "DBOS", "OPENAI_API", "OPENAI_BASE", "OTEL_")):
        del os.environ[name]
# An installed package has its bytecode, so no timed process should compile the source.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

HERE = Path(__file__).parent
names = sys.argv[1:] or sorted(path.stem for path in HERE.glob("*.py") if "\ndef main(" in path.read_text())
failed = [
    name
    for name in names
    if subprocess.run([sys.executable, "-c", f"import {name}; {name}.main()"], cwd=HERE).returncode
]
sys.exit((failed and f"These did not run to their end: {', '.join(failed)}") or 0)
