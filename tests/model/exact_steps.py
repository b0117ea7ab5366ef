"""Exact records. Each write has a secret of its own, so the files can be searched for just that write."""

from copy import deepcopy

from hypothesis import strategies as st
from hypothesis.stateful import rule

from tests.forensics import recover
from tests.model.erasure_steps import ErasureSteps
from tests.model.machine import PICKS, SELDOM, choose
from tests.model.session import ExactRecord
from tests.model.state_steps import NAMES
from tests.model.texts import VALUES, shaped
from tests.support import VAULT_KEY, github_token


class ExactSteps(ErasureSteps):
    secrets = ()
    """Every one that was written, whatever became of it."""

    def vaulted(self):
        records = (
            each for session in self.world.sessions.values() for each in session.exact_records().values()
        )
        return {secret for record in records for secret in record.secrets if secret in self.secrets}

    def found_secrets(self, vault_key):
        found = recover(self.location, key=self.key, vault_key=vault_key)
        return {secret for secret in self.secrets if secret in found}

    @rule(
        who=PICKS,
        values=st.dictionaries(NAMES, VALUES, min_size=1, max_size=2),
        uses_vault=SELDOM.map(lambda seldom: not seldom),
    )
    def write_exactly(self, who, values, uses_vault):
        session, chat = self.visit(who)
        self.secrets += (secret := github_token(next(self.numbers)),)
        texts = {name: (f"{value.text.given} {secret}", value.form) for name, value in values.items()}
        chat.records.exact(vault=uses_vault).write(
            put=[(*name, shaped(*each)) for name, each in texts.items()]
        )
        for name, each in texts.items():
            session.records[name] = ExactRecord.of(*each)
            if not uses_vault:
                session.records[name].lose_secrets()
        self.written(session)

    @rule(who=PICKS, which=PICKS, to=NAMES)
    def copy_an_exact_record(self, who, which, to):
        """What was loaded with markers keeps the secrets that it has left, and still says what it lost."""
        session, chat = self.visit(who)
        if name := choose(session.exact_records(), which):
            records = chat.records.exact(strict=False)
            records.write(put=[(*to, records.get(*name))])
            session.records[to] = deepcopy(session.records[name])
            self.written(session)

    @rule(who=PICKS, which=PICKS)
    def revoke_what_an_exact_record_holds(self, who, which):
        """The payload is the whole record, so the record's secrets go too."""
        session, chat = self.visit(who)
        record = choose(session.exact_records().values(), which)
        if record and record.form == "text" and record.value.encode() not in session.payloads:
            chat.put(record.restored)
            session.store(record.value.encode(), self.now)
            self.written(session)
            self.revoke(who, [len(session.payloads) - 1], dry_run=False)

    @rule(who=PICKS, which=PICKS, everywhere=st.booleans(), dry_run=SELDOM)
    def scrub_from_the_vault(self, who, which, everywhere, dry_run):
        if not (secret := choose(self.secrets, which)):
            return
        if not everywhere:
            self.scrub(who, secret, dry_run)
            return
        self.scrub_everywhere(secret, dry_run)
        if not (dry_run or self.world.holds):
            assert secret not in self.found_secrets(VAULT_KEY)

    @rule(who=PICKS, value=VALUES)
    def scrub_under_a_hold(self, who, value):
        self.write_exactly(who, {("plan", "a"): value}, uses_vault=True)
        self.hold(who, of_subject=True)
        self.scrub_everywhere(self.secrets[-1], dry_run=False)
        self.release_holds(keeps_one=False)
        self.wait_and_sweep(0, dry_run=False)
        assert self.secrets[-1] not in self.found_secrets(VAULT_KEY)

    def finish(self):
        """After a sweep, the vault key finds just the secrets that records still have."""
        assert self.found_secrets(vault_key=None) == set()
        self.release_holds(keeps_one=False)
        self.wait_and_sweep(0, dry_run=False)
        assert self.found_secrets(VAULT_KEY) == self.vaulted()
        super().finish()
        assert self.found_secrets(VAULT_KEY) == set()
