"""Records constant thread, process and dlopen churn with --rotate, and watches what record holds.

It fails if memory or descriptors are higher in the last quarter than in the second.
"""
import argparse
import contextlib
import os
import pathlib
import shutil
import sys
import tempfile
import time

HERE = pathlib.Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "system"))
import harm  # noqa: E402
import harness  # noqa: E402

PARTS = 20
KEPT = 3
TOLERANCE = 1.1
SLACK = 8  # descriptors that are on their way to the front end


def holdings(recorder):
    """The kilobytes and the descriptors of all of its processes."""
    pids = harm.family(recorder.pid)
    return (sum(int(harm.thread_fields(pid, "VmRSS")[0]) for pid in pids),
            sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids))


def peaks(recorder, seconds):
    end = time.monotonic() + seconds
    readings = []
    while time.monotonic() < end:
        readings.append(holdings(recorder))
        time.sleep(0.1)
    return [max(column) for column in zip(*readings)]


def soak(shell, seconds):
    model = shutil.copy(harness.staged_example() / "libthermo.so", shell.folder)
    target = shell.start(harness.Builder(shell.folder)(HERE / "churn.c", "-ldl"), model)
    recorder = shell.spawn(shell.program, "record", "-p", target.pid, "--rotate", seconds / PARTS,
                           "--keep", KEPT)
    quarters = []
    for quarter in range(1, 5):
        quarters.append(peaks(recorder, seconds / 4))
        print("quarter {}: at most {:,} kB and {} descriptors".format(quarter, *quarters[-1]),
              flush=True)
    recorder.terminate()
    recorder.communicate()

    files = sorted(shell.folder.glob("*.tally"))
    summary = shell.report(files[0])["summary"]
    print(f"{files[0].name}: {summary['processes']:,} processes, {summary['threads']:,} threads")
    assert len(files) == KEPT and target.poll() is None and not summary["cut_recordings"]
    return any(last > TOLERANCE * second + SLACK for second, last in zip(*quarters[1::2]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1200)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory(prefix="stacktally-soak-") as folder:
        os.chmod(folder, 0o777)
        program = shutil.copy(os.environ["STACKTALLY"], folder)
        shell = harness.Shell(program, pathlib.Path(folder), harness.ORDINARY)
        with contextlib.closing(shell):
            return soak(shell, seconds)


if __name__ == "__main__":
    sys.exit(main())
