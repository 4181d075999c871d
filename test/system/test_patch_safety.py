"""calls --patch writes into the target's code, and the target is never the worse for it."""
import json
import os
import pathlib
import random
import re
import resource
import shutil
import subprocess
import time

import pytest

import harm
import patches
import programs
from counting import await_probes, await_rest, changed_bytes, mappings, probe_memories, rows_so_far
from harness import wait_until
from patches import EVERY_FUNCTION, attach, counts, end, finish, start_host

RUNTIME = ("-e", "libc.so.6:*", "-e", "libstdc++:*", "-e", "libgcc_s:*")


def launch(sh, build, case, rounds, *options):
    """The counts, and the host's own."""
    done = sh.stacktally("calls", "--patch", "--format", "json", *options, "--",
                         patches.host(build), case, rounds)
    truth = [line for line in done.stderr.splitlines() if line.startswith("{")]
    return counts(json.loads(done.stdout)), json.loads(truth[-1])


def assert_counted(found, truth):
    assert truth and {name: found[name] for name in truth} == truth


def refusal(sh, pid, pattern="libwork:*"):
    """What calls says, which doctor must have said too. Nothing may have been written."""
    before = changed_bytes(pid)
    done = sh.stacktally("calls", "--patch", "-e", pattern, "-d", 5, "-p", pid, status=None)
    assert done.returncode != 0 and changed_bytes(pid) == before
    diagnosis = " ".join(sh.stacktally("doctor", "-p", pid, status=None).stdout.split())
    assert "--patch: refused" in diagnosis
    return " ".join(done.stderr.split()), diagnosis


@pytest.mark.parametrize("case, rounds", [
    ("exceptions", 200), ("jumps", 200), ("cancellation", 50), ("backtraces", 50),
    ("coroutines", 20), ("signals", 20), ("threads", 20), ("crowd", 1),
    ("forks", 10), ("execs", 5)])
@pytest.mark.once
def test_the_program_behaves_as_before_and_each_call_is_counted(sh, build, case, rounds):
    assert_counted(*launch(sh, build, case, rounds, *EVERY_FUNCTION))


def test_so_it_does_with_its_whole_runtime_patched(sh, build):
    found, truth = launch(sh, build, "everything", 5, *EVERY_FUNCTION, *RUNTIME)
    assert_counted(found, truth)
    assert found["__cxa_throw"] == 5


@pytest.mark.once
def test_a_handler_can_unwind_from_every_instruction_of_a_probe(sh, build):
    """A killed run leaves its probes, and no sampler then comes between the traps."""
    target = start_host(sh, build, "steps")
    patches.run_rounds(target, 1)
    await_rest(target)
    patches.kill_everything(attach(sh, target))
    patches.run_rounds(target, 1)
    assert finish(target)["steps_in_probes"] > 400


def test_a_normal_end_restores_every_byte_under_running_threads(sh, build):
    target = start_host(sh, build, "threads")
    patches.tell(target, "run")
    counter = patches.spawn_counter(sh, target.pid, *EVERY_FUNCTION)
    wait_until(lambda: changed_bytes(target.pid), "the first probe is set")
    patches.run_rounds(target, 1)
    await_probes(counter, target.pid)
    patches.run_rounds(target, 1)
    patches.tell(target, "run")
    assert counts(end(counter))["short_sum"] >= 6000
    assert changed_bytes(target.pid) == 0
    finish(target)


def test_a_forked_child_is_restored_though_it_is_no_part_of_the_target(sh, build):
    target = start_host(sh, build, "daemon")
    counter = attach(sh, target, *EVERY_FUNCTION, "--no-children")
    patches.tell(target, 1)
    child = int(target.stdout.readline().split()[1])
    assert changed_bytes(child) > 0
    end(counter)
    assert changed_bytes(child) == changed_bytes(target.pid) == 0
    assert not harm.has_ended(child)


def test_a_later_run_removes_what_a_killed_one_left_and_does_not_grow_the_target(sh, build):
    target = start_host(sh, build, "plain")
    patches.kill_everything(attach(sh, target))
    layout = [mapping[:2] for mapping in mappings(target.pid)]
    patches.run_rounds(target, 3)
    assert changed_bytes(target.pid) > 0
    for options in (("-e", "work"), EVERY_FUNCTION, ("--count-only", *EVERY_FUNCTION)):
        counter = attach(sh, target, *options)
        patches.run_rounds(target, 2)
        assert counts(end(counter))["work"] == 2000
        assert changed_bytes(target.pid) == 0
        assert [mapping[:2] for mapping in mappings(target.pid)] == layout
    finish(target)


def test_killing_stacktally_at_any_instant_leaves_the_program_right(sh, build):
    chance = random.Random(14)
    target = start_host(sh, build, "everything")
    patches.tell(target, "run")
    for _ in range(12):
        counter = patches.spawn_counter(sh, target.pid, "-d", 0.02, *EVERY_FUNCTION, *RUNTIME[4:])
        time.sleep(chance.uniform(0, 0.08))
        patches.kill_everything(counter)
    patches.run_rounds(target, 2)
    end(attach(sh, target))
    assert changed_bytes(target.pid) == 0 and not harm.is_traced(target.pid)
    finish(target)


@pytest.mark.once
def test_a_second_run_is_refused_and_the_first_loses_nothing(sh, build):
    target = start_host(sh, build, "plain")
    counter = attach(sh, target)
    await_rest(target)
    assert all("another stacktally" in text for text in refusal(sh, target.pid))
    patches.run_rounds(target, 2)
    assert counts(end(counter))["work"] == 2000
    assert changed_bytes(target.pid) == 0


@pytest.mark.once
def test_libraries_may_come_and_go_at_one_address(sh, build):
    plugins = {"PLUGIN": str(patches.library(build, name="libplugin.so")),
               "OTHER_PLUGIN": str(patches.library(build, "-O0", name="libplugin.so"))}
    target = start_host(sh, build, "reloads", env=os.environ | plugins)
    counter = attach(sh, target, *EVERY_FUNCTION, "-e", "libplugin:*", "-F", 2000)
    patches.run_rounds(target, 30)
    end(counter)
    assert changed_bytes(target.pid) == 0
    finish(target)


@pytest.mark.parametrize("wait", ["read", "nanosleep", "epoll", "socket"])
def test_a_sleeper_that_maps_the_probes_sleeps_on(sh, build, wait):
    target = start_host(sh, build, wait)
    if wait != "read":
        patches.tell(target, "run")
    end(attach(sh, target))
    patches.run_rounds(target, 1)
    finish(target)


@pytest.mark.parametrize("wait", ["slow-socket", "slow-terminal"])
def test_a_descriptors_own_timeout_is_not_begun_anew(sh, build, wait):
    def is_reading():
        return re.match("0 0x[^0]", pathlib.Path(f"/proc/{target.pid}/syscall").read_text())

    target = start_host(sh, build, wait)
    patches.tell(target, 1)
    wait_until(is_reading, "it reads from that descriptor")
    done = sh.stacktally("calls", "--patch", *EVERY_FUNCTION, "-d", 0.01, "-p", target.pid,
                         status=1)
    assert "could be stopped harmlessly" in done.stderr and not probe_memories(target.pid)


@pytest.mark.once
def test_a_trampoline_stays_while_a_handler_will_return_into_it(sh, build):
    target = start_host(sh, build, "park")
    await_rest(target)
    patches.kill_everything(attach(sh, target))
    patches.tell(target, 1)
    assert target.stdout.readline() == "parked\n"
    end(attach(sh, target))
    assert changed_bytes(target.pid) > 0
    patches.tell(target, "")
    assert finish(target)["work"] == 1000


@pytest.mark.once
def test_a_program_that_locks_its_memory_stays_within_its_limit(sh, build):
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
    if 0 <= limit < 8 << 20:
        pytest.skip("the kernel lets a process lock less than 8 MiB (RLIMIT_MEMLOCK)")
    target = start_host(sh, build, "locked", "prlimit", f"--memlock={8 << 20}")
    patches.run_rounds(target, 1)
    counter = attach(sh, target)
    patches.run_rounds(target, 2)
    assert counts(end(counter))["work"] == 2000
    finish(target)


@pytest.mark.once
@pytest.mark.parametrize("stack_bytes", [8 << 20, 1 << 30])
def test_probes_find_room_beside_gigabytes_of_arrays_and_leave_the_stack_its_own(sh, build,
                                                                                 stack_bytes):
    target = start_host(sh, build, "no-gaps", "prlimit", f"--stack={stack_bytes}:")
    patches.run_rounds(target, 1)
    counter = attach(sh, target)
    patches.run_rounds(target, 2)
    assert counts(end(counter))["work"] == 2000
    lines = pathlib.Path(f"/proc/{target.pid}/maps").read_text().splitlines()
    ends = [int(line.split()[0].split("-")[1], 16) for line in lines]
    stack = next(i for i, line in enumerate(lines) if line.endswith("[stack]"))
    assert ends[stack] - ends[stack - 1] > stack_bytes
    finish(target)


def test_our_own_stacks_pass_through_a_probe(sh, build):
    target = start_host(sh, build, "signals")
    counter = attach(sh, target, *EVERY_FUNCTION, "-F", 2000, "-o", "run.tally")
    patches.tell(target, "run")
    wait_until(lambda: any(r["name"] == "work" and r["samples"] for r in rows_so_far(sh)),
               "a probed function has been sampled")
    end(counter)
    stacks = sh.folded("run.tally")
    inside = [stack for stack in stacks if {"work", "mix", "short_sum", "in_handler"} & set(stack)]
    assert inside and all("main" in stack for stack in inside)
    assert all(stack[-2:] == ("work", "mix") for stack in inside if stack[-1] == "mix")
    assert not [stack for stack in stacks if "[generated code]" in stack]


@pytest.mark.once
def test_a_seccomp_filter_is_refused(sh, build):
    target = start_host(sh, build, "plain", build("deny.c"), "pidfd_getfd=KILL")
    assert all("seccomp" in text for text in refusal(sh, target.pid))
    assert not probe_memories(target.pid)
    patches.run_rounds(target, 1)


@pytest.mark.once
def test_code_that_differs_from_its_file_is_refused(sh, build):
    target = start_host(sh, build, "changed")
    patches.run_rounds(target, 1)
    assert all("differs from the file libwork.so" in text for text in refusal(sh, target.pid))


@pytest.mark.once
def test_a_full_vdso_is_refused(sh, build):
    target = start_host(sh, build, "full-vdso")
    patches.run_rounds(target, 1)
    assert all("vDSO has no room" in text for text in refusal(sh, target.pid))


@pytest.mark.once
def test_a_32_bit_program_is_refused(sh, build):
    target = sh.start(build("calls/counted.c", "-m32", "-ldl"), "wait", "burst", 1,
                      stdin=subprocess.PIPE)
    assert all("instruction set of" in text for text in refusal(sh, target.pid, "work"))


@pytest.mark.once
def test_a_file_with_restartable_sequences_is_refused(sh, counted):
    sh.run("objcopy", "--add-section", f"__rseq_cs={shutil.which('true')}", counted, "restarts")
    target = sh.start("./restarts", "wait", "burst", 1, stdin=subprocess.PIPE)
    assert all("restarts inspects" in text for text in refusal(sh, target.pid, "work"))


@pytest.mark.once
def test_go_is_refused(sh):
    assert all("Go inspects" in text for text in refusal(sh, programs.go(sh), "main.main"))


@pytest.mark.once
def test_doctor_allows_an_ordinary_program_and_does_not_touch_it(sh, build):
    target = start_host(sh, build, "plain")
    layout = mappings(target.pid)
    diagnosis = sh.stacktally("doctor", "-p", target.pid).stdout
    assert diagnosis.count("--patch: ok") == 2 and mappings(target.pid) == layout


@pytest.mark.once
def test_some_of_cpythons_own_tests_pass_with_every_function_patched(sh):
    found = patches.run_cpython_tests(sh, "test_binascii", "test_exception_variations")
    assert found["crc32"] > 0 and found["PyObject_GetAttr"] > 0
