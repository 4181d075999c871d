"""What the capture and scale benchmarks share: a scratch folder, targets, and CPU accounts."""
import argparse
import contextlib
import json
import os
import pathlib
import shutil
import signal
import sys
import tempfile
import time

HERE = pathlib.Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "system"))
import harm  # noqa: E402
import harness  # noqa: E402

CPUS = sorted(os.sched_getaffinity(0))
ON_PROFILER_CPU = ("taskset", "-c", CPUS[0])
ON_TARGET_CPU = ("taskset", "-c", CPUS[-1])


class Rig(harness.Shell):
    """An ordinary user with a copy of stacktally."""

    def __init__(self, folder):
        folder.chmod(0o777)
        super().__init__(shutil.copy(os.environ["STACKTALLY"], folder), folder, harness.ORDINARY)
        self.build = harness.Builder(folder)

    def spawn(self, *command, **options):
        """Some kernels deny an ordinary user perf's DWARF stacks, so perf runs as the caller."""
        if "perf" in command:
            options.update(user=None, group=None, extra_groups=None)
        return super().spawn(*command, **options)

    def load(self, *arguments, prefix=()):
        return self.start(*prefix, self.build(HERE / "load.c", "-ldl"), *arguments)

    def example(self):
        return shutil.copytree(harness.staged_example(), self.folder / "example") / "launcher"

    def recorder(self, target, rate, seconds, *options):
        return (self.program, "record", "-F", rate, "-d", seconds, *options, "-p", target.pid)

    def summary(self):
        return self.report()["summary"]

    def timed(self, *command, **options):
        """Runs a command. Gives its wall seconds, and the CPU seconds of all it waited for."""
        start = time.perf_counter()
        process = self.spawn(*command, **options)
        cpu_s = finish(process)
        return time.perf_counter() - start, cpu_s


def finish(process):
    """Waits for a command that prints little. Gives its CPU seconds, its children's included."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{process.args} failed:\n{process.stderr.read()}")
    return usage.ru_utime + usage.ru_stime


def ask(target):
    """The figures that a load.c target has gathered."""
    target.send_signal(signal.SIGUSR1)
    return json.loads(target.stdout.readline())


def family_cpu_s(process):
    return sum(map(harm.cpu_ns, harm.family(process.pid))) / 1e9


def family_peak_mb(process):
    return sum(int(peak) for pid in harm.family(process.pid)
               for peak in harm.thread_fields(pid, "VmHWM")[:1]) / 1024


def rates(seconds, *counters):
    """How fast each of the functions' values grows over the next `seconds`."""
    start, before = time.perf_counter(), [counter() for counter in counters]
    time.sleep(seconds)
    elapsed = time.perf_counter() - start
    return [(counter() - value) / elapsed for counter, value in zip(counters, before)]


def table(title, heading, rows):
    cells = [[f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in row]
             for row in [heading, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells)]
    print(f"\n{title}")
    for first, *rest in cells:
        print("  " + "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]),
              flush=True)


def main(description, *benchmarks):
    """Runs the benchmarks named on the command line, or all, each in a rig of its own."""
    named = {benchmark.__name__: benchmark for benchmark in benchmarks}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(named))
    chosen = parser.parse_args().rows or named
    if unknown := set(chosen) - set(named):
        parser.error(f"no row named {', '.join(unknown)}; there are {', '.join(named)}")
    for name in chosen:
        with tempfile.TemporaryDirectory(prefix="stacktally-bench-") as folder:
            with contextlib.closing(Rig(pathlib.Path(folder))) as rig:
                named[name](rig)
