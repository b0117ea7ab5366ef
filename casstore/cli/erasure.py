"""`revoke`, `scrub`, `rescan`, `fingerprints`, `delete`, `erase-subject`, `sweep`, `hold` and `retention`."""

import click

import casstore

from . import wording
from .command import SharedOptions, command, json_option
from .exits import INCOMPLETE, NO, Failure
from .inputs import read_text
from .output import progress, say, show, show_json, show_result, show_table
from .receipts import Consent, consent_options, status
from .targets import find_payload, find_session, short


@command(
    examples="""
    casstore revoke 3fa9
    casstore revoke 3fa9 77c0 --yes --receipt revoked.json
    """
)
@click.argument("refs", metavar="REF...", nargs=-1, required=True)
@consent_options
def revoke(options: SharedOptions, refs: tuple[str, ...], consent: Consent) -> int:
    """Erase payloads of one session, and their text wherever it quotes them."""
    store = options.open_store()
    found = [find_payload(store, options, ref) for ref in refs]
    session, targets = found[0][0], [info.ref for _, info in found]
    if len({(each.workspace, each.id) for each, _ in found}) > 1:
        raise Failure("these payloads are in different sessions; revoke each session's on their own")
    question = f"revoke {', '.join(map(short, targets))} in {_name(session)}"
    return status(consent.erase(question, lambda dry_run: session.revoke(*targets, dry_run=dry_run)))


@command(
    examples="""
    casstore scrub                       # asks for the secret, without showing it
    casstore scrub -f leaked-key.txt -f another.txt --dry-run
    printenv OLD_TOKEN | casstore scrub --yes --receipt scrubbed.json
    """,
    takes_secret=True,
)
@click.option("-f", "--file", "paths", multiple=True, metavar="FILE", help="Where a secret is. Else stdin.")
@consent_options
def scrub(options: SharedOptions, paths: tuple[str, ...], consent: Consent) -> int:
    """Erase secrets that redaction missed, and keep them out of later writes.

    It searches the whole store, or only --session. Each payload that held one gives way to a cleaned
    copy. Give --file once for each secret. The exit status is 1 if none was found.
    """
    if options.session is None and (options.workspace or options.subject):
        raise click.UsageError("scrub covers the whole store or one session; name that with --session")
    store = options.open_store()
    session = find_session(store, options, anywhere=False) if options.session else None
    paths = paths or ("-",)
    secrets = [read_text(path, "the secret") for path in paths]
    what = "this secret" if len(secrets) == 1 else f"these {len(secrets)} secrets"
    question = f"erase {what} from {_name(session) if session else f'all of {store.location}'}"
    receipt = consent.erase(
        question, lambda dry_run: (session or store.admin).scrub(secrets, dry_run=dry_run)
    )
    for path, is_blocked in zip(paths, receipt.blocked or (), strict=True):
        if not is_blocked:
            source = "the secret" if path == "-" else f"the secret in {path}"
            say(f"{source} has no fingerprint, so it can be stored again, and a restore will ask for it")
    if receipt.held and session is None and not receipt.dry_run:
        advice = "" if all(receipt.blocked or ()) else "; scrub again then for a secret with no fingerprint"
        say(f"what is held is queued, and goes in the first sweep after the release{advice}")
    if receipt.erased and not receipt.dry_run:
        say("exports and backups are separate copies, and may still hold it")
    elif not receipt.erased and receipt.complete:
        say("the input was searched for as one text; give one secret, with no name or quotes around it")
    if any(" " in secret for secret in secrets):  # A name or a phrase is written in more ways than a token.
        say("letter case counts; casstore grep -iF finds other spellings, which need a scrub of their own")
    return status(receipt) or (0 if receipt.erased else NO)


@command(
    owner=(),
    examples="""
    casstore rescan --dry-run
    casstore rescan --yes --receipt rescanned.json
    """,
)
@consent_options
def rescan(options: SharedOptions, consent: Consent) -> int:
    """Apply today's redaction rules to what is already stored.

    It is a scrub of whatever the rules match. Saved agent state keeps its values, in the vault.
    """
    store = options.open_store()
    question = f"erase what the rules match from all of {store.location}"
    return status(consent.erase(question, lambda dry_run: store.admin.rescan(dry_run=dry_run)))


@command(
    owner=(),
    examples="""
    casstore fingerprints
    casstore fingerprints --remove fp_5c1f0e9a7b3d2c48
    """,
)
@click.option("--remove", metavar="ID", help="Erase this one, so that its text can be stored again.")
@json_option
def fingerprints(options: SharedOptions, remove: str | None, as_json: bool) -> None:
    """List or remove the fingerprints of scrubbed secrets."""
    admin = options.open_store().admin
    if remove is not None:
        admin.remove_fingerprint(remove)
        show_result(as_json, {"removed": remove}, f"removed {remove}")
    elif as_json:
        show_json(admin.fingerprints())
    else:
        rows = (
            (each.id, wording.minute(each.created_at), _target(each) or "the whole store")
            for each in admin.fingerprints()
        )
        show_table(["fingerprint", "scrubbed", "blocked in"], rows, "no fingerprints")


@command(
    examples="""
    casstore delete chat-1 --workspace acme
    casstore delete scratch --keep-id --yes
    """
)
@click.argument("id", metavar="SESSION", required=False)
@click.option("--keep-id", is_flag=True, help="Leave the id free to use again, instead of a tombstone.")
@consent_options
def delete(options: SharedOptions, id: str | None, keep_id: bool, consent: Consent) -> int:
    """Erase a session, and refuse its id from then on."""
    options.take("session", id)
    if options.session is None:
        raise click.UsageError("name the session to delete")
    session = find_session(options.open_store(), options, anywhere=False)
    end = session.erase if keep_id else session.delete
    return status(consent.erase(f"delete {_name(session)}", lambda dry_run: end(dry_run=dry_run)))


@command(
    owner=("workspace", "subject"),
    examples="""
    casstore erase-subject alice --dry-run
    casstore erase-subject alice --receipt alice-erased.json
    """,
)
@click.argument("id", metavar="SUBJECT", required=False)
@consent_options
def erase_subject(options: SharedOptions, id: str | None, consent: Consent) -> int:
    """Erase everything about a subject: the answer to an erasure request.

    It covers every workspace, or only --workspace. What a legal hold or the compliance class keeps is
    listed, and makes the exit status 3. What is held is queued, for the first sweep after the release.
    """
    options.take("subject", id)
    if (subject := options.subject) is None:
        raise click.UsageError("name the subject to erase")
    admin, workspace = options.open_store().admin, options.workspace
    receipt = consent.erase(
        f"erase everything about {wording.owner(workspace or '', '', subject)}",
        lambda dry_run: admin.erase_subject(subject, workspace=workspace, dry_run=dry_run),
    )
    if receipt.held and not receipt.dry_run:
        say("what is held is queued, and goes in the first sweep after the release; see casstore queue")
    return status(receipt)


@command(
    owner=(),
    examples="""
    casstore sweep --dry-run
    casstore sweep --yes                 # from cron
    """,
)
@consent_options
def sweep(options: SharedOptions, consent: Consent) -> int:
    """Erase what has expired, or was deleted, overwritten or left unfinished.

    Retention rules take effect only here. Passing over what is under a legal hold counts as success.
    """
    store = options.open_store()

    def erasure(dry_run: bool) -> casstore.Receipt:
        with progress("sweeping") as report:
            return store.admin.sweep(dry_run=dry_run, progress=report)

    receipt = consent.erase(f"erase what is due in {store.location}", erasure)
    for own in store.admin.queued_receipts():
        if own.time >= receipt.time and not receipt.dry_run:
            say(f"carried out a queued {own.action}; see casstore queue --receipt-of {own.audit_id}")
    return INCOMPLETE if any(item.kind in ("leftovers", "text") for item in receipt.retained) else 0


def _name(session: casstore.Session) -> str:
    return wording.owner(session.workspace, session.id, session.subject)


@command(
    examples="""
    casstore hold --subject alice --reason 'case 2026-114'
    casstore hold --session chat-1 --workspace acme
    casstore hold
    casstore hold --release hold_5c1f0e9a7b3d2c48
    """
)
@click.option("--reason", metavar="TEXT", help="Why the hold is placed.")
@click.option("--release", metavar="ID", help="End this hold.")
@json_option
def hold(options: SharedOptions, reason: str | None, release: str | None, as_json: bool) -> None:
    """Place, list or release legal holds.

    With --session or --subject it places one, and prints its id. Nothing under a hold can be erased.
    """
    places = bool(options.session or options.subject)
    if release is not None and (places or options.workspace or reason):
        raise click.UsageError("--release takes a hold's id, and nothing else")
    if not places and reason is not None:
        raise click.UsageError("name what to hold, with --session or --subject")
    if options.workspace and not options.session:
        raise click.UsageError("--workspace goes with --session; a hold on a subject covers every workspace")
    store = options.open_store()
    if release is not None:
        store.admin.release_hold(release)
        say(f"released {release}; the next sweep erases what was kept or queued only for it")
        if as_json:
            show_json({"released": release})
    elif places:
        placed = _place(store, options, reason or "")
        say(f"holding {_target(placed)}")
        if as_json:
            show_json(placed)
        else:
            show(placed.id)
    elif as_json:
        show_json(store.admin.holds())
    else:
        rows = ((h.id, wording.minute(h.created_at), _target(h), h.reason) for h in store.admin.holds())
        show_table(["hold", "placed", "on", "reason"], rows, "no holds")


def _place(store: casstore.Store, options: SharedOptions, reason: str) -> casstore.Hold:
    if options.session:
        session = find_session(store, options)
        return store.admin.hold(session=session.id, workspace=session.workspace, reason=reason)
    if not store.sessions(subject=options.subject, limit=1):
        say(f"subject {options.subject!r} has no sessions yet; check its spelling and letter case")
    return store.admin.hold(subject=options.subject, reason=reason)


def _target(hold: casstore.Hold | casstore.Fingerprint) -> str:
    return wording.owner(hold.workspace or "", hold.session or "", hold.subject or "")


@command(
    owner=("workspace",),
    examples="""
    casstore retention 90d
    casstore retention 6 months --workspace acme
    casstore retention off --workspace acme
    casstore retention
    """,
)
@click.argument("words", metavar="[DURATION|off]", nargs=-1)
@json_option
def retention(options: SharedOptions, words: tuple[str, ...], as_json: bool) -> None:
    """Set or list how long idle sessions are kept.

    A sweep erases each session that was not written for that long. A workspace's own rule takes the place
    of the one for all workspaces. A month is 30 days, and a year 365.
    """
    typed = " ".join(words)
    idle = wording.parse_lifetime(typed) if words and typed.strip().lower() != "off" else None
    admin = options.open_store(create=bool(idle)).admin
    if words:
        admin.set_retention(idle, options.workspace)
    if idle:
        say("the rule takes effect at each sweep; casstore sweep --dry-run shows what would go")
    rules = admin.retention()
    if as_json:
        show_json(
            [{"workspace": rule.workspace, "idle_seconds": rule.idle.total_seconds()} for rule in rules]
        )
    else:
        rows = ((rule.workspace or "(all)", wording.describe(rule.idle)) for rule in rules)
        show_table(["workspace", "erased when idle for"], rows, "no rules, so no session expires")
