"""Random histories of public calls, each checked against a plain model of what the documentation promises.

The usual run is brief and seeded. For a long one, on either engine:

    pytest tests/model --histories 500 --engine postgres
"""

import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, run_state_machine_as_test

from casstore_index.chores import STEP_ROWS
from tests.model.catalog_steps import CatalogSteps
from tests.model.exact_steps import ExactSteps
from tests.model.late_steps import LateSteps
from tests.model.machine import OWNERS, SELDOM
from tests.model.owner_steps import OwnerSteps
from tests.model.payload_steps import PayloadSteps
from tests.model.return_steps import ReturnSteps
from tests.model.state_steps import StateSteps
from tests.model.texts import FORMS, LABELS, RETENTIONS, TEXTS, Value
from tests.model.turn_steps import TurnSteps
from tests.model.upkeep_steps import UpkeepSteps
from tests.search.support import small_segments
from tests.support import short_steps

BRIEF_HISTORIES = {"lmdb": 14, "postgres": 4}
FILLINGS = st.tuples(st.tuples(TEXTS, TEXTS, TEXTS), LABELS, RETENTIONS)


class WholeStore(
    PayloadSteps,
    TurnSteps,
    OwnerSteps,
    StateSteps,
    CatalogSteps,
    LateSteps,
    ReturnSteps,
    UpkeepSteps,
    ExactSteps,
):
    @initialize(owners=st.tuples(OWNERS, OWNERS), fillings=st.tuples(FILLINGS, FILLINGS), in_worktree=SELDOM)
    def furnish(self, owners, fillings, in_worktree):
        """Two sessions start with something of every kind, so that even a short history has much to lose."""
        self.written(self.new_session(*owners[0]))
        if in_worktree:
            self.create_a_worktree(0, abandons=False)
        self.claim(owners[1], in_worktree)
        for who, filling in enumerate(fillings):
            self.fill(who, *filling)
        for who in range(2):
            self.read_for_later(who)
        self.back_up()

    def fill(self, who, texts, label, retention):
        first, second, third = map(Value, texts, FORMS)
        self.put(who, first, label, retention, way=0)
        for value, id in (second, "op-1"), (third, None):
            self.commit(who, [("user", value, "session")], value.text, "grown", label, id, None, False)
        self.import_records(who, "i1", texts[1:], label)
        self.write_records(who, {("plan", "a"): third, ("plan", "b"): first}, {}, [], [], None)
        self.write_exactly(who, {(("thread", 1), "a"): first, (("thread", 1), "b"): third}, True)
        self.append(who, "main", [("e1", texts[0]), ("", texts[1]), ("", texts[2])], texts[0])
        self.run(who, ("c1", "ask"), second)
        self.set_title(who, label)
        for projects in False, True:
            self.save(who, False, first, projects, is_dated=False)


def test_the_store_agrees_with_its_model(engine, new_location, tmp_path, pytestconfig):
    run_histories(engine, new_location, tmp_path, pytestconfig, STEP_ROWS)


@pytest.mark.engine("lmdb")  # On a server, a scope of any size is erased in one transaction.
def test_it_agrees_when_erasures_take_many_steps(engine, new_location, tmp_path, pytestconfig):
    run_histories(engine, new_location, tmp_path, pytestconfig, 8)


def run_histories(engine, new_location, tmp_path, pytestconfig, step_rows):
    if histories := pytestconfig.getoption("histories"):
        effort = settings(max_examples=histories, stateful_step_count=100, derandomize=False, print_blob=True)
    else:
        effort = settings(max_examples=BRIEF_HISTORIES[engine], stateful_step_count=50)
    with short_steps(step_rows), small_segments(16_384):
        run_state_machine_as_test(
            lambda: WholeStore(new_location, Path(tempfile.mkdtemp(dir=tmp_path))), settings=effort
        )
