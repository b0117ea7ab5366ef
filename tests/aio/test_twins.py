import inspect
import io
import subprocess
import sys

import pytest

import casstore
from casstore import aio

TWINS = [name for name in aio.__all__ if inspect.isclass(getattr(aio, name))]
WITHOUT_IO = {"Records.exact", "Store.session", "Store.catalog", "Session.journal", "Session.commands"}
WITHOUT_IO |= {"Store.acting_as"}
CONTEXTS = {"Session.open", "Reader.open", "Session.writer", "Lease.keep_alive"}


def parameters(function):
    return [(each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()]


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


@pytest.fixture
def pairs(store, chat):
    """An object of each class, by the name of the class, with its twin."""
    catalog, ref = store.catalog(), chat.put("x")
    objects = [store, store.admin, store.state, chat, chat.reader(), chat.history, chat.lease, chat.records]
    objects += [chat.journal("j"), chat.commands("c"), chat.open(ref), chat.writer()]
    objects += [catalog, catalog.admissions, catalog.routes, catalog.worktrees]
    return {type(each).__name__: (each, getattr(aio, type(each).__name__)(each)) for each in objects}


@pytest.mark.parametrize("name", TWINS)
def test_every_public_member_has_its_twin(pairs, name):
    blocking, twin = pairs[name]
    wanted = public(blocking)
    if isinstance(blocking, io.IOBase):  # What a file only inherits, or says of its own kind, needs none.
        wanted -= public(io.BufferedIOBase) - set(vars(type(blocking))) | {"readable", "writable", "seekable"}
    assert wanted - public(twin) == set()
    for member in wanted:
        ours, theirs = getattr(twin, member), getattr(blocking, member)
        if inspect.ismethod(theirs):
            assert parameters(ours) == parameters(theirs), member
            is_async = inspect.iscoroutinefunction(ours) or inspect.isasyncgenfunction(ours)
            assert is_async != (f"{name}.{member}" in WITHOUT_IO | CONTEXTS), member
        elif type(theirs).__name__ in TWINS:
            assert ours.sync is theirs
        else:
            assert ours == theirs


def test_every_function_that_does_io_has_its_twin():
    functions = {name for name in casstore.__all__ if inspect.isfunction(getattr(casstore, name))}
    for name in functions - {"find_markers", "needs_extra", "rank", "time_limit", "verify_receipt"}:
        assert parameters(getattr(aio, name)) == parameters(getattr(casstore, name))


PROGRAM = """
from typing import assert_type
import casstore
from casstore import aio

async def main() -> None:
    async with aio.open("x", create=False) as store:
        chat = store.session("id", subject="alice")
        ref = assert_type(await chat.put(b"x"), casstore.ContentRef)
        assert_type(await (await chat.fork("f")).page(ref, line=1), casstore.Page)
        assert_type([hit async for hit in chat.grep(ref, "x")], list[casstore.Hit])
        async with (await chat.reader()).open(ref) as file:
            assert_type(await file.read(1), bytes)
        assert_type(await chat.journal("j").query(limit=1), casstore.JournalPage)
        await chat.page(ref, line="1")  # type: ignore[arg-type]
        await store.admin.sweep(dry=True)  # type: ignore[call-arg]
    await aio.open("x", create="no")  # type: ignore[arg-type]
"""


def test_a_type_checker_sees_the_signatures(request, tmp_path):
    pytest.importorskip("mypy")
    (program := tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", f"--cache-dir={tmp_path}", program]
    result = subprocess.run(command, capture_output=True, text=True, cwd=request.config.rootpath)
    assert result.returncode == 0, result.stdout
