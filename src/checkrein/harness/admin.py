"""The operator's verbs: evidence, retention, trying the policy, tokens and the doctor."""

import asyncio
from datetime import timedelta
from pathlib import Path
from typing import Any

from checkrein.audit import (
    audit_records,
    doctor,
    journal_copy,
    policy_testing,
    rebuild,
    records,
    retention,
    verification,
)
from checkrein.audit.doctor import Checkup
from checkrein.audit.doctor_calls import try_models
from checkrein.audit.policy_replay import Replay, replay
from checkrein.audit.record_types import Checkpoint
from checkrein.core.actors import CHECKREIN, Actor
from checkrein.core.clock import parse_duration
from checkrein.core.errors import InputError, needs_extra
from checkrein.core.results import Result
from checkrein.harness.base import HarnessBase
from checkrein.kernel import tokens
from checkrein.kernel.threads import blocking
from checkrein.proofs.results import PolicyProof


class AdminMethods(HarnessBase):
    """The part of `Harness` that an operator uses."""

    async def audit_verify(
        self, *, checkpoint: str | Path | dict[str, Any] | Checkpoint | None = None, actor: Actor | None = None
    ) -> verification.Verification:
        """Check each record's signature, the tables against the records, and the whole against a checkpoint."""
        return await asyncio.to_thread(verification.verify, self._kernel, actor, checkpoint)

    async def audit_rebuild(self, *, actor: Actor) -> dict[str, int]:
        """Rebuild the derived tables from the signed events. Returns how many rows were corrected in each."""
        return await rebuild.rebuild(self._kernel, self._kernel.identify(actor))

    async def audit_checkpoint(self, *, actor: Actor | None = None) -> Checkpoint:
        """A signed summary of the journal as it is now. Keep it elsewhere, so that `audit_verify` can detect deleted
        runs."""
        return await asyncio.to_thread(verification.make_checkpoint, self._kernel, actor)

    async def audit_key(self) -> str:
        """The public keys, in PEM form, with which anyone can check receipts."""
        return await self._kernel.read(lambda: self._kernel.journal.keys.export())

    async def audit_key_rotate(self, *, actor: Actor) -> Result:
        """Sign with a new key from now on, in every process. Earlier records and open grants still hold."""
        return await records.load_result(
            self._kernel, (await verification.rotate(self._kernel, self._kernel.identify(actor))).state
        )

    async def audit_copy(self, file: str | Path | None = None, *, actor: Actor) -> verification.Verification:
        """Copy a SQLite journal into the empty PostgreSQL database in `CHECKREIN_DB`, and verify the copy."""
        return await asyncio.to_thread(journal_copy.copy, self._kernel, actor, None if file is None else Path(file))

    async def audit_export(self, out: str | Path, run: str | None = None, *, actor: Actor | None = None) -> list[Path]:
        """Write each audit record, or one, as a JSON file in the folder `out`."""
        await self._sweep()
        return await asyncio.to_thread(lambda: list(audit_records.export(self._kernel, actor, Path(out), run)))

    async def audit_prune(
        self, *, actor: Actor, older_than: str | timedelta | None = None, deps: Any = None, person: str | None = None
    ) -> list[str]:
        """Erase the content of finished runs that are past the retention period. Returns their ids.

        With the id of a `person`, erase all of their runs instead, after cancelling those that are unfinished.
        """
        if person is not None:
            if older_than is not None:
                raise InputError(
                    "a person's content is erased whatever its age; give either the person or the period, not both"
                )
            return await retention.erase(self._kernel, self._kernel.identify(actor), Actor(person).id)
        try:
            period = None if older_than is None else parse_duration(older_than)
        except ValueError as error:
            raise InputError(str(error)) from None
        await self._sweep()
        return await retention.prune(self._kernel, self._kernel.identify(actor), period)

    async def policy_test(self, *files: str | Path) -> policy_testing.PolicyTest:
        """Run example cases, by default those in `policy-cases.yaml`."""
        return await asyncio.to_thread(policy_testing.test_policy, self._project, files)

    async def policy_replay(self, *, actor: Actor | None = None) -> Replay:
        """Apply the current rules to past runs, and report which rulings would change. No model is called."""
        return await asyncio.to_thread(replay, self._project, actor)

    async def policy_prove(self) -> PolicyProof:
        """Prove each of `invariants` for every valid input, or find a counter-example. It needs the extra `prove`."""
        with needs_extra("prove"):
            from checkrein.proofs.invariants import prove
        return await asyncio.to_thread(prove, self._project)

    async def token_add(self, name: str, role: str, *, actor: Actor, tenant: str | None = None) -> tokens.Token:
        """Create an access token for the console and the API. Its `secret` is returned only here."""
        return await tokens.add(self._kernel, name, role, tenant, self._kernel.identify(actor))

    async def token_list(self, *, actor: Actor | None = None) -> list[tokens.Token]:
        """The tokens that have not been revoked, without their secrets."""
        return await self._kernel.read(tokens.listed, self._kernel, actor)

    async def token_revoke(self, name: str, *, actor: Actor) -> Result:
        """Revoke a token and end its sessions, at once and in every process."""
        return await records.load_result(
            self._kernel, (await tokens.revoke(self._kernel, name, self._kernel.identify(actor))).state
        )

    async def token_link(self, name: str, url: str, *, actor: Actor) -> str:
        """A sign-in link for the console at `url`. It works once, within an hour."""
        code = await tokens.link(self._kernel, name, self._kernel.identify(actor))
        return f"{url.rstrip('/')}/sign-in?code={code}"

    async def doctor(self, *, call: bool = False, actor: Actor | None = None) -> list[Checkup]:
        """Check the journal, the keys and the outside programs that the configuration needs.

        With `call`, each model is also sent a few small requests, which cost money and count against the budget.
        """
        found = await doctor.examine(self._project) + await self._dispatch.examine()
        return found + (await try_models(self._kernel, self._kernel.identify(actor or CHECKREIN)) if call else [])

    audit_verify_sync = blocking(audit_verify)
    audit_rebuild_sync = blocking(audit_rebuild)
    audit_checkpoint_sync = blocking(audit_checkpoint)
    audit_key_sync = blocking(audit_key)
    audit_key_rotate_sync = blocking(audit_key_rotate)
    audit_copy_sync = blocking(audit_copy)
    audit_export_sync = blocking(audit_export)
    audit_prune_sync = blocking(audit_prune)
    policy_test_sync = blocking(policy_test)
    policy_replay_sync = blocking(policy_replay)
    policy_prove_sync = blocking(policy_prove)
    token_add_sync = blocking(token_add)
    token_list_sync = blocking(token_list)
    token_revoke_sync = blocking(token_revoke)
    token_link_sync = blocking(token_link)
    doctor_sync = blocking(doctor)
