from contextlib import ExitStack

import pytest

from support.clusters import Cluster, Temporal
from support.fronts import Front
from support.offices import SECRET, office
from support.projects import Project


@pytest.fixture(scope="session")
def temporal():
    with Temporal() as server:
        yield server


@pytest.fixture(scope="session")
def nowhere():
    """An address that hangs up."""
    with Front() as front:
        yield front


@pytest.fixture(scope="module")
def staffed(tmp_path_factory, postgres, temporal, nowhere):
    """The office with two workers, for tests that leave them alone."""
    project = office(Project(tmp_path_factory.mktemp("office")), nowhere.port)
    with Cluster(project, postgres.server, temporal, env={"SHOP_KEY": SECRET}) as cluster:
        cluster.workers(2, "--deps", "tools.py:connections")
        yield cluster
        # The only tracebacks are those of the tool that raises on purpose.
        logs = [process.log for process in cluster.processes]
        assert not [log for log in logs if log.count("Traceback") != log.count("ValueError: tripped over [secret:")]


@pytest.fixture
def cluster_of(postgres, temporal):
    """A cluster with no worker yet."""
    with ExitStack() as stack:
        yield lambda project: stack.enter_context(Cluster(project, postgres.server, temporal, env={"SHOP_KEY": SECRET}))


@pytest.fixture
def cluster(cluster_of, project, nowhere):
    return cluster_of(office(project, nowhere.port, 'heartbeat = "2s"'))
