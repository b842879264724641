"""`agentbar run` under a real shell on a real terminal: keys, signals and deaths."""

import fcntl
import os
import re
import select
import shlex
import shutil
import signal
import struct
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.servers import COMMAND, scratch_variables, wait_for

CLIENT = """
import os, select, signal, sys
def tell(number, _):
    os.write(1, f"<{signal.Signals(number).name} {os.get_terminal_size().columns}>\\n".encode())
for name in ("SIGINT", "SIGWINCH", "SIGUSR1", "SIGCONT"):
    signal.signal(getattr(signal, name), tell)
print(f"<ready {os.getpid()} {os.tcgetpgrp(0) == os.getpgrp()}>")
while True:  # Python leaves a signal unhandled that comes just before a blocking read.
    if select.select([0], [], [], 0.05)[0]:
        exec(os.read(0, 4096) or "sys.exit()")
"""
# A test run that was started in the background has inherited an ignored SIGINT.
ON_TERMINAL = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_DFL)
os.login_tty(0)
os.execv(sys.argv[1], sys.argv[1:])
"""


class Terminal:
    def __init__(self, folder, variables):
        self.text = ""
        self.keyboard, screen = os.openpty()
        self.resize(80)
        (folder / "client.py").write_text(CLIENT)
        shell = shutil.which("bash") or pytest.skip("bash is not installed")
        command = [sys.executable, "-c", ON_TERMINAL, shell, "--norc", "--noediting", "-i"]
        self.shell = subprocess.Popen(command, stdin=screen, cwd=folder, env=scratch_variables(folder, **variables))
        os.close(screen)
        self.family = []

    def start(self, before="", after=""):
        self.type(f"{before}{shlex.join([*COMMAND, 'run', '--', sys.executable, 'client.py'])}{after}\n")
        self.client = psutil.Process(int(self.expect(r"<ready (\d+) True>")[1]))
        self.launcher = self.client.parent()
        self.family = [self.launcher, *self.launcher.children()]
        self.proxy = next(each for each in self.family if os.getsid(each.pid) == each.pid)
        self.folder = Path(os.readlink(f"/proc/{self.proxy.pid}/fd/2")).parent if sys.platform == "linux" else None
        return self

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def resize(self, columns):
        fcntl.ioctl(self.keyboard, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))

    def expect(self, pattern):
        def found():
            while select.select([self.keyboard], [], [], 0)[0]:
                self.text += os.read(self.keyboard, 4096).decode()
            return re.search(pattern, self.text, re.S)

        return wait_for(found, pattern)

    def living(self):
        return [each for each in self.family if is_alive(each)]

    def wait_until_all_is_gone(self):
        wait_for(lambda: not self.living(), "every process to end")
        assert not (self.folder and self.folder.exists())

    def status(self):
        wait_for(lambda: not is_alive(self.launcher), "the launcher to end")
        self.type('echo "[$?]"\n')
        return int(self.expect(r"\[(\d+)\]\r\n[^\n]*\Z")[1])

    def close(self):
        for each in self.living():
            with suppress(psutil.NoSuchProcess):
                each.kill()
        self.shell.kill()
        self.shell.wait()
        os.close(self.keyboard)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def terminal(tmp_path, vendors, stack):
    stack.callback((made := Terminal(tmp_path, vendors[1])).close)
    return made


def test_each_key_and_signal_reaches_the_command_once_and_spares_the_proxy(terminal):
    t = terminal.start()
    t.expect(r"agentbar: dashboard: http://127.0.0.1:\d+/admin/\S*\r\n<ready")
    t.type("\x03")
    t.expect("<SIGINT 80>")
    t.resize(132)
    t.expect("<SIGWINCH 132>")
    os.killpg(t.launcher.pid, signal.SIGINT)
    t.expect("<SIGINT 132>")
    t.launcher.send_signal(signal.SIGUSR1)
    t.expect("<SIGUSR1")
    t.launcher.send_signal(signal.SIGINT)
    t.expect("<SIGUSR1.*<SIGINT")
    assert t.living() == t.family
    t.type("sys.exit(3)\n")
    assert t.status() == 3
    assert re.findall(r"<(SIG\w+) ", t.text) == ["SIGINT", "SIGWINCH", "SIGINT", "SIGUSR1", "SIGINT"]
    assert not t.living() and "no model request" in t.text


def test_ctrl_c_is_not_repeated_when_the_witness_is_slow(terminal):
    t = terminal.start()
    (witness,) = set(t.family) - {t.launcher, t.client, t.proxy}
    witness.suspend()
    wait_for(lambda: witness.status() == psutil.STATUS_STOPPED, "the witness to stop")
    for count in (1, 2, 3):
        t.type("\x03")
        t.expect("<SIGINT.*" * count)
    witness.resume()
    t.launcher.send_signal(signal.SIGUSR1)
    t.expect("<SIGUSR1")
    t.type("sys.exit(0)\n")
    assert (t.status(), t.text.count("<SIGINT")) == (0, 3)


@pytest.mark.parametrize("keys", ["\x1a", "os.kill(os.getpid(), signal.SIGSTOP)\n", "os.kill(0, signal.SIGSTOP)\n"])
def test_a_stop_gives_the_shell_back_and_fg_goes_on(terminal, keys):
    t = terminal.start()
    t.type(keys)
    t.expect("Stopped")
    assert t.client.status() == psutil.STATUS_STOPPED != t.proxy.status()
    t.type("fg\n")
    t.expect("<SIGCONT")
    t.type("\x03")
    t.expect("<SIGINT")
    t.type("sys.exit(0)\n")
    assert (t.status(), t.text.count("<SIGINT"), t.living()) == (0, 1, [])


def test_ctrl_c_that_ends_the_command_ends_the_script_around_it(terminal):
    t = terminal.start("bash -c '\"$@\"; echo WENT$((1+1))' - ")
    t.type("signal.signal(signal.SIGINT, signal.SIG_DFL); print('<' + 'plain>')\n")
    t.expect("<plain>")
    t.type("\x03")
    assert (t.status(), t.living()) == (130, [])
    assert "WENT2" not in t.text and "no model request" in t.text


@pytest.mark.parametrize(
    ("whom", "number"),
    [
        ("client", signal.SIGSEGV),
        ("client", signal.SIGKILL),
        ("launcher", signal.SIGTERM),
        ("launcher", signal.SIGKILL),
    ],
)
def test_a_death_is_reported_as_it_was_and_leaves_nothing(terminal, whom, number):
    t = terminal.start()
    getattr(t, whom).send_signal(number)
    t.wait_until_all_is_gone()  # First, or an orphaned client could take the keys that ask for the status.
    assert t.status() == 128 + number


def test_a_closed_terminal_leaves_nothing(terminal):
    t = terminal.start()
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), t.keyboard)
    t.wait_until_all_is_gone()


def test_the_command_outlives_a_killed_proxy(terminal):
    t = terminal.start()
    t.proxy.kill()
    t.type("sys.exit(5)\n")
    assert t.status() == 5 and "the proxy ended before the command did" in t.text
