"""`run`, and what only a real process shows: pipes, signals and terminals."""

import os
import pty
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import MIB, github_token, prose, until

CASSTORE = [sys.executable, "-m", "casstore"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def only_payload(cli):
    return cli("get", cli("ls", "-q").out.strip()).out


@pytest.fixture
def at_terminal(cli):
    """Starts a command line with a terminal of its own, and gives the process and the keyboard's end."""
    near, far = pty.openpty()
    launch = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"

    def start(*arguments):
        return subprocess.Popen([sys.executable, "-c", launch, *CASSTORE, *arguments], stdin=far), near

    yield start
    os.close(near)
    os.close(far)


def read_until(terminal, text):
    shown = b""
    while text not in shown:
        assert select.select([terminal], [], [], 60)[0], shown
        shown += os.read(terminal, 4096)
    return shown


def test_run_stores_both_streams_in_order_and_keeps_the_status(cli):
    done = cli("run", "--", "sh", "-c", "echo a; echo b >&2; echo c; exit 7", status=7)
    assert done.out.endswith("6 bytes, 3 lines]\na\nb\nc\n")
    assert only_payload(cli) == "a\nb\nc\n"


def test_run_leaves_the_commands_own_options_alone(cli):
    assert cli("run", "--json", "echo", "--json", "-s").json["preview"].endswith("]\n--json -s\n")


def test_run_hands_on_the_shells_files_and_none_of_the_stores(cli):
    script = (
        "import os, stat\n"
        "files = [fd for fd in range(3, 256) if os.path.exists(f'/dev/fd/{fd}')]\n"
        "print(*(os.read(fd, 5).decode() for fd in files if stat.S_ISREG(os.fstat(fd).st_mode)))"
    )
    Path("given").write_text("given")
    subprocess.check_output(
        ["sh", "-c", '"$@" 9<given', "sh", *CASSTORE, "run", sys.executable, "-c", script]
    )
    assert only_payload(cli) == "given\n"


def test_run_reports_a_signal_as_a_shell_does(cli):
    assert cli("run", "--json", "sh", "-c", "kill -9 $$", status=137).json["status"] == 137


def test_run_redacts_the_command_line_before_cutting_it(cli):
    done = cli("run", "--json", "echo", "x" * 975, github_token(), "y" * 5000)
    assert "ghp_" not in done.out and done.err.startswith("redacted 1 secret")


def test_run_keeps_its_own_failures_apart_from_the_commands(cli, refused, tmp_path):
    assert "cannot run no-such-program" in refused("run", "no-such-program", status=127)
    assert "Permission denied" in refused("run", tmp_path, status=126)
    assert cli("ls", "--json").json == []
    cli("put", "--subject", "alice")
    assert "another subject" in refused("run", "touch", "ran", status=125)
    assert not Path("ran").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_run_reaches_the_command_and_the_output_is_stored(cli, number):
    # The background job outlives the command, and keeps its pipe open until the test ends.
    script = (
        "import signal, subprocess\n"
        "signal.signal(signal.SIGINT, signal.SIG_DFL); job = subprocess.Popen('cat')\n"
        "print('begun', flush=True); open('ready', 'w'); job.wait()"
    )
    command = [*CASSTORE, "run", sys.executable, "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, **PIPES) as process:
        until(Path("ready").exists)
        process.send_signal(number)
        assert process.wait(60) == 128 + number
    assert only_payload(cli) == "begun\n"


def test_ctrl_c_reaches_the_command_once_and_its_last_words_are_stored(cli, at_terminal):
    # More than a pipe holds shows that `run` is reading, and so has finished starting the command.
    # It passes signals on in order, so a second SIGINT would arrive before the SIGTERM comes back.
    script = (
        "import os, signal\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])\n"
        "print('a line\\n' * 300_000, flush=True); open('ready', 'w')\n"
        "signal.sigwait([signal.SIGINT])\n"
        "os.kill(os.getppid(), signal.SIGTERM); signal.sigwait([signal.SIGTERM])\n"
        "print('pending', len(signal.sigpending())); exit(5)"
    )
    process, keyboard = at_terminal("run", sys.executable, "-c", script)
    until(Path("ready").exists)
    os.write(keyboard, b"\x03")
    read_until(keyboard, b"pending")
    assert process.wait(60) == 5 and only_payload(cli).endswith("\npending 0\n")


def test_scrub_at_a_terminal_hides_the_secret_and_asks(chat, at_terminal):
    ref = chat.put("the password is correct-horse")
    process, keyboard = at_terminal("scrub")
    read_until(keyboard, b"not be shown): ")
    os.write(keyboard, b"correct-horse\n")
    assert b"correct-horse" not in read_until(keyboard, b"[y/N] ")
    os.write(keyboard, b"y\n")
    read_until(keyboard, b"erased")
    assert process.wait(60) == 0 and chat.stat(ref).revoked


def test_an_interrupted_put_stores_nothing(cli):
    with subprocess.Popen([*CASSTORE, "put"], stdin=subprocess.PIPE, **PIPES) as process:
        process.stdin.write(prose(3 * MIB))
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, out, err.strip()) == (130, b"", b"")
    assert cli("ls", "--json").json == []


def test_a_closed_pipe_ends_a_command_quietly(cli, chat):
    ref = chat.put(prose(2 * MIB)).ref
    with subprocess.Popen([*CASSTORE, "get", ref], **PIPES) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert (process.stderr.read(), process.wait(60)) == (b"", 141)


def test_a_command_works_with_its_messages_stream_closed(cli):
    command = ["sh", "-c", '"$@" 2>&-', "sh", *CASSTORE, "put"]
    ref = subprocess.check_output(command, input=github_token(), text=True).strip()
    assert cli("get", ref).out.startswith("[redacted:")


@pytest.mark.engine("lmdb")
def test_a_small_put_imports_nothing_that_it_does_not_use(cli):
    script = "import sys; from casstore.cli import main; main(['put']); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], input="x", text=True).split()
    assert "casstore.cli.payloads" in modules
    assert not {"rich", "platformdirs", "asyncio", "casstore.cli.erasure"} & set(modules)
