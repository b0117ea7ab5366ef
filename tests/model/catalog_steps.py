"""Snapshots, admissions, routes and managed worktrees."""

from hypothesis import strategies as st
from hypothesis.stateful import rule

from casstore import SessionAdmission, SessionNotFound, WorktreeDeleted, WorktreeInstance
from tests.model.machine import OWNERS, PICKS, SELDOM, Machine, choose
from tests.model.owner_steps import assert_shut_out
from tests.model.session import Document, require
from tests.model.texts import VALUES
from tests.model.world import World

PATH = "/trees/fix"


class CatalogSteps(Machine):
    def entry(self, who, is_namesake):
        """A session's owner, that owner's catalog, and a name and worktree instance in it."""
        session, _ = self.visit(who)
        owner = session.workspace, session.subject
        return owner, self.catalog(owner), session.id if is_namesake else "notes", session.worktree

    def catalog(self, owner):
        return self.store.catalog(workspace=owner[0], subject=owner[1])

    @rule(who=PICKS, is_namesake=st.booleans(), value=VALUES, projects=st.booleans(), is_dated=st.booleans())
    def save(self, who, is_namesake, value, projects, is_dated):
        owner, catalog, name, tree = self.entry(who, is_namesake or projects)
        session, copies = self.world.own_session(owner, name), self.world.catalogs[owner].copies
        if (name, tree) not in copies and not (session and session.projection):
            self.world.catalogs[owner].births[name, tree] = self.now
        at = session.moves if session and is_dated else None
        info = catalog.save(
            name, value.given, worktree=tree, session_id=name if projects else "", session_revision=at
        )
        assert info.session_id == (name if projects and session else "")
        if projects and session:
            copies.pop((name, tree), None)
            session.projection, session.projected_at = Document(value.stored), at
            self.written(session)
        else:
            copies[name, tree] = Document(value.stored)
            if session:
                session.projection = None

    @rule(who=PICKS, is_namesake=st.booleans(), prunes=st.booleans(), dry_run=SELDOM)
    def delete_snapshot(self, who, is_namesake, prunes, dry_run):
        owner, catalog, name, tree = self.entry(who, is_namesake)
        session, model = self.world.own_session(owner, name), self.world.catalogs[owner]
        call, names = (catalog.prune, [name]) if prunes else (catalog.delete, name)
        with self.doing(lambda: call(names, worktree=tree, dry_run=dry_run), dry_run):
            if (name, tree) in model.copies or (session and session.projection):
                self.erase_in_model(World.prune, owner, name, tree)
            elif not prunes:
                require(session, SessionNotFound)
                self.erase_in_model(World.end, session.life, self.now, True)
                model.admissions.pop((name, tree), None)

    @rule(who=PICKS, is_namesake=st.booleans(), tools=st.lists(st.sampled_from(["grep", "ls"]), unique=True))
    def admit(self, who, is_namesake, tools):
        owner, catalog, name, tree = self.entry(who, is_namesake)
        catalog.admissions.save(
            name, SessionAdmission(agent="coder", digest="v1", names=tools), worktree=tree
        )
        self.world.catalogs[owner].admissions[name, tree] = tools

    @rule(owner=OWNERS, deletes=st.booleans())
    def route(self, owner, deletes):
        routes, model = self.catalog(owner).routes, self.world.catalogs[owner].routes
        if deletes:
            assert routes.delete("unmanaged") == (None in model)
            model.discard(None)
        else:
            routes.save("unmanaged", "/trees/other")
            if None not in model:
                self.world.catalogs[owner].births[None] = self.now
            model.add(None)

    @rule(who=PICKS, abandons=SELDOM)
    def create_a_worktree(self, who, abandons):
        owner, catalog, _, _ = self.entry(who, False)
        tree, states = WorktreeInstance("fix", f"tree-{next(self.numbers)}"), self.world.worktrees
        with self.doing(lambda: catalog.worktrees.begin(tree, PATH)):
            require(
                all(state == "deleted" for (name, _), state in states.items() if name == owner[0]),
                WorktreeDeleted,
            )
            if abandons:
                catalog.worktrees.abandon(tree)
            else:
                catalog.worktrees.register(tree, PATH)
                states[owner[0], tree] = "active"
                self.world.catalogs[owner].routes.add(tree)

    @rule(which=PICKS, dry_run=SELDOM)
    def take_a_worktree_down_a_step(self, which, dry_run):
        if (chosen := choose(self.world.worktrees, which)) is None:
            return
        workspace, tree = chosen
        worktrees = self.store.catalog(workspace=workspace).worktrees
        if self.world.worktrees[chosen] == "active":
            chats = [self.handle(session) for session in self.usable() if session.worktree == tree]
            worktrees.begin_deletion(tree)
            self.world.worktrees[chosen] = "deleting"
            for chat in chats:
                assert_shut_out(chat, WorktreeDeleted)
        else:
            with self.doing(lambda: worktrees.finish_deletion(tree, dry_run=dry_run), dry_run) as receipt:
                self.erase_in_model(World.delete_worktree, workspace, tree, self.now)
                if receipt.held:
                    self.erase_in_model(World.enqueue, receipt.action, workspace, tree)
        self.compare()
