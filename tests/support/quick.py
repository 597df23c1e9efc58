"""`pytest --quick` leaves out the tests that need a browser, a server or a model, and a few that take long."""

from pathlib import Path

TESTS = Path(__file__).parents[1]
NEED_A_BROWSER = (
    "browser/",
    "console/",
    "examples/",
    "gates/test_site",
    "gates/test_lighthouse",
    "cli/test_init_browser",
)
NEED_A_SERVER_OR_A_MODEL = (
    *("cluster/", "docs/", "integrations/", "models/", "release/test_stores", "audit/test_doctor_calls"),
    *("chat/test_clients", "chat/test_routes", "chat/test_streams", "chat/test_unsendable", "evals/test_eval_runs"),
    *("flows/test_agent_providers", "guard/test_mcp", "guard/test_resident", "guard/test_wrap", "teams/test_course"),
    *("journal/test_copying", "journal/test_machines", "journal/test_postgres", "kernel/test_ask_providers"),
    *("kernel/test_webhooks", "tools/test_mcp", "tools/test_served", "workspace/test_hosts"),
)
TAKE_LONG = ("teams/", "proofs/", "evals/", "guarantees/test_crashes", "files/test_python_config")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out what needs a browser, a server or a model")


def pytest_ignore_collect(collection_path, config):
    if config.getoption("quick") and collection_path.is_relative_to(TESTS):
        name = collection_path.relative_to(TESTS).as_posix()
        return name.startswith(NEED_A_BROWSER + NEED_A_SERVER_OR_A_MODEL + TAKE_LONG) or None
    return None


def needs_postgres(item):
    database = getattr(item, "callspec", None) and item.callspec.params.get("database")
    return database == "postgres" or "postgres" in item.fixturenames
