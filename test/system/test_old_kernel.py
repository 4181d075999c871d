"""With the system calls and the /proc of Linux 3.10, programs are unharmed and the names right.

`make check-system HOSTS=old` puts every other test under the same conditions.
"""
import os
import shutil

import pytest

import harm
import harness
from harm_checks import PTRACE, assert_stopped, assert_unharmed, finish, start, tally_of
from harness import row, wait_until
from stacks import assert_plugins_stay_apart, plugin, record, sample


@pytest.fixture(scope="session")
def old_program(build, program):
    return harness.on_old_kernel(build, program)


@pytest.fixture
def sh(sh, old_program):
    sh.program = old_program
    return sh


def assert_launched_unharmed(sh, *command):
    result = sh.run(*command, status=None)
    assert_unharmed(tally_of(result.returncode, result.stdout, result.stderr))
    assert_stopped(sh)


@pytest.mark.parametrize("case", [
    "waits/woken:epoll_wait", "waits/woken:low-water", "transfers/pipe:write",
    "transfers/wait-all:recv", "transfers/pty:write", "shortfalls/reset:recv", "signals/numbered",
    "lifecycle/job-control:threads", "lifecycle/thread-churn", "lifecycle/thread-exec"])
def test_launched_program_is_unharmed(sh, build, case):
    assert_launched_unharmed(sh, sh.program, "record", *PTRACE, "--",
                             *harm.command(build, case, 0.2))


@pytest.mark.parametrize("case", ["transfers/tcp:sendmsg", "transfers/wait-all:recv"])
def test_32_bit_program_needs_only_socketcall(sh, build, case):
    assert_launched_unharmed(sh, sh.program, "record", *PTRACE, "--",
                             *harm.command(build, case, 0.2, "-m32"))


def test_a_containers_filter_is_not_taken_for_the_programs_own(root, program, build):
    """It is set up as Docker does it: by root, and without no_new_privs."""
    assert_launched_unharmed(
        root, build("deny.c"), harness.HOSTS["old"],
        *harness.as_ordinary_user("--bounding-set=-sys_admin"), "env", "OLD_CONTAINER=1",
        f"LD_PRELOAD={build('old-proc.c', '-shared', '-fPIC')}", program, "record", *PTRACE, "--",
        *harm.command(build, "transfers/wait-all:recv", 0.2))


def test_a_file_server_among_the_targets_threads_is_not_asked(root, old_program, build):
    target = start(root, build, "fuse/transfers")
    root.run(old_program, "record", *PTRACE, "-d", 0.2, "-p", target.pid)
    assert_unharmed(finish(target))
    assert_stopped(root)


def test_exit_status_of_a_command_that_ends_while_it_is_traced(sh):
    for _ in range(5):
        sh.record(*PTRACE, "--", "sh", "-c",
                  "i=0; while [ $((i += 1)) -lt 9999 ]; do :; done; exit 7", status=7)


def test_existing_children_have_whole_stacks_and_waits(sh):
    parent = sh.start("sh", "-c", "sleep 601 & echo ready; wait")
    child, = harm.children(parent.pid)
    wait_until(lambda: harm.thread_fields(child, "Name") == ["sleep"]
               and harm.sleeping_calls(child) == ["230"]
               and harm.thread_fields(parent.pid, "State") == ["S"], "both sleep")
    sh.record("-d", 0.2, "-p", parent.pid)
    summary = sh.report()["summary"]
    assert summary["complete_samples"] == summary["samples"] > 0
    assert {r["name"].split()[0] for r in sh.report("--by", "process")["rows"]} == {"sh", "sleep"}


def test_a_deleted_library_is_named_without_memfd(sh, build):
    library = shutil.copy(plugin(build), sh.folder)
    target = sh.start(build("stacks/host.c"), "load", library)
    os.unlink(library)
    sh.record("-d", 0.3, "-F", 997, "-p", target.pid)
    assert row(sh.report("--by", "function"), "plugin_run")["cpu_total_s"] > 0


@pytest.mark.alone
def test_libraries_that_alternate_at_one_address_stay_apart(sh, build):
    stacks = sample(sh, build("stacks/host.c"), "alternate", plugin(build),
                    plugin(build, "-DHOT=bad"), samples=500)
    assert_plugins_stay_apart(stacks)


@pytest.mark.alone
def test_so_they_do_among_so_many_mappings_that_another_sampler_reads_them(sh, build):
    target = sh.start(build("stacks/host.c"), "alternate-in-a-crowd", plugin(build),
                      plugin(build, "-DHOT=bad"))
    stacks = record(sh, target.pid, seconds=1.2, samples=100)
    assert_plugins_stay_apart(stacks)


def test_earlier_recording_is_kept_without_renameat2(sh):
    for _ in range(3):
        sh.record("--", "true")
    assert sorted(os.listdir(sh.folder)) == [
        "stacktally.tally", "stacktally.tally.old", "stacktally.tally.old.2"]


def test_doctor_says_what_is_lost(sh):
    report = " ".join(sh.stacktally("doctor").stdout.split())
    for words in ("ptrace: ok", "perf events are too old", "pidfd_getfd (5.6)", "NSpid (4.1)",
                  "seccomp filters (5.9)", "waitid for threads (4.7)", "memfd_create (3.17)",
                  "children files"):
        assert words in report
    assert "too old" in sh.record("--capture", "no-stop", "--", "true", status=1).stderr
