"""Every test runs with no real key, no telemetry and no look-up of cloud metadata."""

import asyncio
import gc
import inspect
import os
import signal
import sys
import traceback

import pytest
from hypothesis import settings

from checkrein.journal.postgres import Postgres
from checkrein.journal.sqlite import Sqlite

from support.databases import database, postgres, pytest_generate_tests  # noqa: F401
from support.projects import ROOT, Project
from support.quick import needs_postgres, pytest_addoption, pytest_ignore_collect  # noqa: F401

LONGEST = (
    "examples/test_blog.py",
    "teams/test_course.py",
    "guarantees/test_crashes.py",
    "cluster/",
    "gates/test_lighthouse.py",
    "gates/test_site.py",
    "examples/",
    "browser/",
    "models/test_local",
    "models/test_llama_server.py",
    "guarantees/",
    "teams/",
    "console/",
)
"""These go first, so that no worker is left alone with one at the end."""

# With every provider's SDK in memory, the collector's usual pace takes a sixth of the time.
gc.set_threshold(50_000, 5, 5)

# A shell starts a background job with SIGINT ignored, and every child would inherit that. A handler is not inherited.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

for name in list(os.environ):
    if name.startswith(
        (
            "ANTHROPIC_",
            "OPENAI_",
            "AWS_",
            "OLLAMA_",
            "GOOGLE_",
            "GEMINI_",
            "CHECKREIN_",
            "OTEL_",
            "LOGFIRE_",
            "GITHUB_ACTIONS",
        )
    ):
        del os.environ[name]
# Child processes start several times sooner from cached bytecode.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    HF_HUB_DISABLE_TELEMETRY="1",
    DO_NOT_TRACK="1",
    # Other workers have the other cores, and llama.cpp's threads would spin while they wait for each other.
    OMP_THREAD_LIMIT="1",
    OPENBLAS_NUM_THREADS="1",
    NO_PROXY="127.0.0.1,localhost",
    no_proxy="127.0.0.1,localhost",
)


def pytest_collection_modifyitems(config, items):
    def place(item):
        name = item.path.relative_to(ROOT / "tests").as_posix()
        return next((place for place, start in enumerate(LONGEST) if name.startswith(start)), len(LONGEST))

    if config.getoption("quick"):
        items[:] = [item for item in items if not needs_postgres(item)]
    items.sort(key=place)
    gc.collect()
    gc.freeze()


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nA skipped test counts as a failure.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def _no_database_call_on_a_loop(monkeypatch):
    """Whatever a test does, the product must not reach the database from a thread that runs an event loop."""
    blocked = []

    def watch(method):
        def watched(*args, **named):
            if asyncio._get_running_loop() is not None:
                frames = traceback.extract_stack()[:-1]
                # A test may look into the journal as it likes: only calls from a product's coroutine count.
                frame = sys._getframe(1)
                while frame and not frame.f_code.co_flags & inspect.CO_COROUTINE:
                    frame = frame.f_back
                if frame and "/src/checkrein/" in frame.f_code.co_filename:
                    blocked.append("".join(traceback.format_list(frames[-7:])))
            return method(*args, **named)

        return watched

    monkeypatch.setattr(Sqlite, "_cursor", watch(Sqlite._cursor))
    monkeypatch.setattr(Postgres, "_wait", watch(Postgres._wait))
    yield
    assert not blocked, f"the database was used on an event loop:\n{blocked[0]}"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
