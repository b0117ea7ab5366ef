"""Features load on first use, so a new process must manage without those that it has not used."""

import pytest

from tests.exports.support import fill, state_of
from tests.support import STAGED_BYTES, in_new_interpreter

CALLS = {
    "sweep": f"w = chat.writer(); w.write(os.urandom({STAGED_BYTES})); w.abort(); store.admin.sweep()",
    "revoke": "chat.revoke(chat.put('x'))",
    "fork": "chat.fork('copy')",
}


@pytest.mark.parametrize("call", CALLS)
def test_rows_of_features_that_were_never_loaded_are_kept(store, clock, location, call):
    def features(id):
        state = state_of(store.session(id))
        return state["records"], state["journals"], state["commands"]

    fill(chat := store.session("chat"), clock)
    chat.fork("control")
    before = features("chat")
    program = f"""
        import os, sys
        chat = store.session("chat")
        print("casstore.journal" in sys.modules)
        {CALLS[call]}
    """
    assert in_new_interpreter(location, program) == "False"
    assert features("chat") == before
    assert call != "fork" or features("copy") == features("control")


def test_every_table_is_defined_on_import(folder):
    program = """
        import importlib, pkgutil
        from casstore_index.tables import TABLES
        known = set(TABLES)
        for module in pkgutil.walk_packages(casstore.__path__, "casstore."):
            if not module.name.startswith(("casstore.adapters", "casstore.__main__")):
                importlib.import_module(module.name)
        print(TABLES.keys() - known)
    """
    assert in_new_interpreter(folder, program) == "set()"


def test_a_fork_goes_on_beside_large_reads_whatever_was_imported_last(folder):
    program = """
        import concurrent.futures.thread, os, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        chat, stop = store.session("chat"), threading.Event()
        ref = chat.put(os.urandom(8 << 20))

        def read():
            while not stop.is_set():
                chat.get(ref)

        threading.Thread(target=read).start()
        for _ in range(30):
            os.waitpid(os.fork() or os._exit(0), 0)
        stop.set()
    """
    in_new_interpreter(folder, program)


def test_a_large_read_needs_no_ctypes(folder):
    program = """
        import sys
        chat = store.session("chat")
        ref, sys.modules["ctypes"] = chat.put(bytes(5 << 20)), None
        print(chat.get(ref) == bytes(5 << 20))
    """
    assert in_new_interpreter(folder, program) == "True"
