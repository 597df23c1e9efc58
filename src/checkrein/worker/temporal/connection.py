"""The connection to Temporal, and the few things that are asked of it."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import cached_property

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from checkrein.config.temporal import TlsConfig
from checkrein.core.errors import ConfigError
from checkrein.kernel.kernel import Kernel
from checkrein.worker.temporal.workflow import WAKE, WORKFLOW, Job

ANSWERS_IN = 5
"""Seconds."""
LONGEST_TASK = timedelta(seconds=10)
_ADDRESS = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+\]):(\d{1,5})", re.ASCII)
_REFUSALS = (RPCStatusCode.NOT_FOUND, RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)


class Unreachable(ConfigError):
    """It may answer later."""


class TemporalConnection:
    """A project's client of the Temporal server, which connects on first use."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self.config, self.address = kernel, kernel.config.temporal, kernel.temporal or ""
        self._client: Client | None = None
        if not (parts := _ADDRESS.fullmatch(self.address)) or not 0 < int(parts[2]) < 65536:
            # It is not quoted, since a URL may hold a password.
            raise ConfigError("CHECKREIN_TEMPORAL, or temporal.address, has the form host:7233, with no scheme")

    @cached_property
    def queue(self) -> str:
        return self.config.task_queue or f"checkrein-{self._kernel.journal.blind('task queue')[:12]}"

    @asynccontextmanager
    async def _asking(self) -> AsyncIterator[Client]:
        try:
            async with asyncio.timeout(ANSWERS_IN):
                if (client := self._client) is None:
                    key = self._kernel.secrets[self.config.api_key] if self.config.api_key else None
                    self._client = client = await Client.connect(
                        self.address, namespace=self.config.namespace, api_key=key, tls=self._tls()
                    )
                yield client
        except (RPCError, RuntimeError, ValueError, TimeoutError) as error:
            said = self._kernel.secrets.scrub(_cause(error))
            if isinstance(error, RPCError) and error.status in _REFUSALS:
                raise ConfigError(f"Temporal at {self.address} refused: {said}") from None
            raise Unreachable(f"Temporal at {self.address} cannot be reached: {said}") from None

    def _tls(self) -> bool | TLSConfig:
        if not isinstance(tls := self.config.tls, TlsConfig):
            return self.config.api_key is not None if tls is None else tls
        ca, cert, key = (self._pem(name) if name else None for name in (tls.ca, tls.certificate, tls.key))
        return TLSConfig(server_root_ca_cert=ca, domain=tls.server_name, client_cert=cert, client_private_key=key)

    def _pem(self, name: str) -> bytes:
        try:
            _, begin, rest = (self._kernel.config.root / name).read_bytes().partition(b"-----BEGIN ")
        except OSError as error:
            raise ConfigError(f"temporal.tls: {name} cannot be read: {error.strerror}") from None
        if not begin:
            raise ConfigError(f"temporal.tls: {name} is not in PEM form")
        return begin + rest

    async def client(self) -> Client:
        """Once the server has shown that it knows the namespace."""
        async with self._asking() as client:
            await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=client.namespace))
            return client

    async def wake(self, run: str) -> None:
        """Signal the run's workflow, which is started if there is none."""
        heartbeat = self.config.heartbeat
        async with self._asking() as client:
            await client.start_workflow(
                WORKFLOW,
                Job(run, heartbeat.total_seconds()),
                id=workflow_id(run),
                task_queue=self.queue,
                task_timeout=min(heartbeat, LONGEST_TASK),
                start_signal=WAKE,
            )

    async def is_busy(self, run: str) -> bool:
        """Whether a worker has the run, or Temporal is looking for one. Unlike a signal, it adds to no history."""
        async with self._asking() as client:
            try:
                found = await client.get_workflow_handle(workflow_id(run)).describe()
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
                return False
        raw = found.raw_description
        pending = bool(raw.pending_activities) or raw.HasField("pending_workflow_task")
        return pending and found.status == WorkflowExecutionStatus.RUNNING

    async def workers(self) -> int:
        """Those that asked for work in the last few minutes."""
        async with self._asking() as client:
            request = DescribeTaskQueueRequest(
                namespace=client.namespace,
                task_queue=TaskQueue(name=self.queue),
                task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
            )
            return len((await client.workflow_service.describe_task_queue(request)).pollers)

    def close(self) -> None:
        self._client = None


def workflow_id(run: str) -> str:
    return f"checkrein-{run}"


def _cause(error: Exception) -> str:
    return str(error) or f"it gave no answer within {ANSWERS_IN}s"
