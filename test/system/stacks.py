"""Helpers for the tests of stacks and names."""
import collections
import re
import shutil
import subprocess

import harm
import harness
import snapshots

SOURCES = harness.TARGETS / "stacks"
LIBRARY = ("-shared", "-fPIC", "-fno-toplevel-reorder")
CUT, GUESSED, UNSAMPLED = "[cut]", "[guessed]", "[unsampled]"


def tool(*command, **options):
    return subprocess.run(command, check=True, text=True, capture_output=True, **options).stdout


def plugin(build, *flags, name="libplugin.so"):
    return build("stacks/plugin.c", *LIBRARY, *flags, name=name)


def own_copy(sh, path, name=None):
    """A copy in the test's folder, to strip or damage."""
    return sh.folder / shutil.copy(path, sh.folder / (name or path.name))


def symbol_address(path, name):
    return int(re.search(rf"^(\w+) \w {name}$", tool("nm", path), re.M)[1], 16)


def line_of(source, comment):
    lines = (SOURCES / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if comment in line)


def seen_stacks(sh, *arguments):
    """The stacks of the last recording, with their weights."""
    return collections.Counter({stack: us for stack, us in sh.folded(*arguments).items()
                                if stack[0] != UNSAMPLED})


def wait_until_under_way(pid):
    """A program that has said "ready" may still be inside that call, waiting for a CPU."""
    def cpu_ns():
        return sum(map(harm.cpu_ns, harm.family(pid)))

    before_ns = cpu_ns()
    harness.wait_until(lambda: abs(cpu_ns() - before_ns) > 5e6 or snapshots.sleepers(pid),
                       "it works or sleeps")


def record(sh, pid, *options, seconds=0.1, samples=20, leaf=None, prefix=()):
    """Records for at least `seconds`; longer if need be, to get that many samples, and one
    in the function `leaf`."""
    wait_until_under_way(pid)
    while True:
        (sh.folder / "stacktally.tally").unlink(missing_ok=True)
        sh.run(*prefix, sh.program, "record", "-p", pid, "-F", 2000, "-d", seconds, *options)
        stacks = seen_stacks(sh)
        if sh.report()["summary"]["samples"] >= samples and (
                not leaf or leaf in {stack[-1] for stack in stacks}):
            return stacks
        assert seconds < 10, f"too few samples, or none in {leaf}: {stacks}"
        seconds *= 3


def sample(sh, *command, **options):
    return record(sh, sh.start(*command).pid, **options)


def usual(stacks):
    """The stack that has nearly all the time."""
    (stack, weight), = stacks.most_common(1)
    assert weight > 0.6 * sum(stacks.values()), stacks
    return stack


def from_main(stack):
    """A complete stack without the start-up code."""
    assert stack[0] not in (CUT, GUESSED) and "main" in stack, stack
    return stack[stack.index("main"):]


def assert_plugins_stay_apart(stacks):
    """host.c runs the plugin from run_first(), and its impostor from run_second()."""
    pairs = {(stack[stack.index("plugin_run") - 1], stack[-2])
             for stack in stacks if stack[-1] == "inlined"}
    assert pairs == {("run_first", "hot"), ("run_second", "bad")}


def all_complete(stacks):
    return not [stack for stack in stacks if stack[0] in (CUT, GUESSED)]


def in_order(stack, *names):
    """Whether the stack holds these frames in this order, perhaps with others between."""
    rest = iter(stack)
    return all(name in rest for name in names)


def lines_of(sh, *arguments):
    """Each (function, file name, line) of the last recording."""
    return {(row["function"], row["file"].rsplit("/", 1)[-1], row["line"])
            for row in sh.report("--by", "line", *arguments)["rows"] if row["line"]}
