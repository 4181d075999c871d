"""Fixtures. STACKTALLY names the installed program under test."""
import contextlib
import os
import pathlib
import shutil
import tempfile

import pytest

import harness
import terminals


@pytest.fixture(scope="session")
def commons():
    """A folder that the ordinary user can enter, unlike pytest's own."""
    with tempfile.TemporaryDirectory(prefix="stacktally-test-") as folder:
        os.chmod(folder, 0o755)
        yield pathlib.Path(folder)


@pytest.fixture(scope="session")
def program(commons):
    return pathlib.Path(shutil.copy(os.environ["STACKTALLY"], commons / "stacktally"))


@pytest.fixture(scope="session")
def example(commons):
    """The example application's launcher. Its workers and models lie beside it.

    `launcher [SECONDS]` prints "ready" and, at its end or on SIGTERM, a line of JSON with the true
    costs. See test/example/launcher.c.
    """
    return shutil.copytree(harness.staged_example(), commons / "example") / "launcher"


@pytest.fixture(scope="session")
def build(commons):
    (commons / "build").mkdir()
    return harness.Builder(commons / "build")


@pytest.fixture(scope="session")
def open_shell(commons, program):
    """Makes shells, for fixtures that share one recording between tests."""
    def make(user=harness.ORDINARY):
        folder = pathlib.Path(tempfile.mkdtemp(dir=commons))
        folder.chmod(0o777)
        return contextlib.closing(harness.Shell(program, folder, user))
    return make


@pytest.fixture
def sh(open_shell):
    """An ordinary user."""
    with open_shell() as shell:
        yield shell


@pytest.fixture
def root(open_shell):
    if os.geteuid() != 0:
        pytest.skip("the kernel grants this only to root (CAP_SYS_ADMIN, CAP_SETUID)")
    with open_shell(user=None) as shell:
        yield shell


@pytest.fixture
def terminal(sh):
    opened = terminals.Terminal(sh)
    yield opened
    print(opened.screen())
    opened.tmux("kill-server")
