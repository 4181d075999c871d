"""How record copes with the very short, the very many and the very large."""
import shutil
import statistics
import subprocess
import time

from rig import family_cpu_s, family_peak_mb, finish, harness, main, rates, table

DEFAULT_HZ = 199
SECONDS = 2


def compare(rig, command, turns):
    """Median wall seconds of a command alone and under record, and record's added CPU seconds."""
    alone, sampled = zip(*[(rig.timed(*command), rig.timed(rig.program, "record", "--", *command))
                           for _ in range(turns)])
    (alone_s, alone_cpu_s), (sampled_s, sampled_cpu_s) = (
        map(statistics.median, zip(*runs)) for runs in (alone, sampled))
    return alone_s, sampled_s, sampled_cpu_s - alone_cpu_s


def startup(rig):
    alone_s, sampled_s, cpu_s = compare(rig, ["true"], 21)
    table("record -- true (goal: under 30 ms)", ("", "ms alone", "ms recorded", "added CPU ms"),
          [("true", 1e3 * alone_s, 1e3 * sampled_s, 1e3 * cpu_s)])


def slowdown(rig, name, command, turns):
    """The command times itself, which leaves out the time that record takes after its end."""
    script = 'start=$(date +%s%N); "$@"; echo $(($(date +%s%N) - start))'
    command = ("sh", "-ec", script, "sh", *command)
    alone, sampled, after = [], [], []
    for _ in range(turns):
        alone.append(int(rig.run(*command).stdout) / 1e9)
        start = time.perf_counter()
        sampled.append(int(rig.record("--", *command).stdout) / 1e9)
        after.append(time.perf_counter() - start - sampled[-1])
    summary = rig.summary()
    slower = [100 * (with_s / without_s - 1) for without_s, with_s in zip(alone, sampled)]
    table(name, ("", "s alone", "% slower", "least", "most", "s before and after", "% complete"),
          [("record", statistics.median(alone), statistics.median(slower), min(slower),
            max(slower), statistics.median(after),
            100 * summary["complete_samples"] / summary["samples"])])


def build(rig):
    for folder in "example", "targets/harm":
        shutil.copytree(harness.TEST / folder, rig.folder, dirs_exist_ok=True,
                        copy_function=shutil.copy)
    rig.folder.chmod(0o777)
    for source, count in ("signals.c", 40), ("thermo.c", 400):
        objects = " ".join(f"{number}.o" for number in range(count))
        (rig.folder / "Makefile").write_text(
            f"all: {objects}\n%.o:\n\tgcc -O2 -g -D_GNU_SOURCE -c {source} -o $@\n")
        slowdown(rig, f"make -j2 of {count} files, {3 * count:,} processes (goal: under 2% slower)",
                 ("env", "MAKEFLAGS=", "make", "-rsBj2"), 5)


def clang(rig):
    (rig.folder / "match.cc").write_text(
        '#include <regex>\nbool match(char *s) { return regex_match(s, std::regex("a+")); }\n')
    slowdown(rig, "clang, with its large libraries", ("clang++", "-O1", "-c", "match.cc"), 2)


def growth(rig, title, kind, sizes):
    rows = []
    for size in sizes:
        target = rig.load(kind, size)
        start = time.perf_counter()
        profiler = rig.spawn(*rig.recorder(target, DEFAULT_HZ, SECONDS))
        time.sleep(SECONDS / 2)
        load, = rates(SECONDS * 0.4, lambda: family_cpu_s(profiler))
        peak_mb = family_peak_mb(profiler)
        cpu_s = finish(profiler)
        extra_s = time.perf_counter() - start - SECONDS
        rig.close()
        report_s, _ = rig.timed(rig.program, "report", stdout=subprocess.DEVNULL)
        rows.append((size, 1e3 * cpu_s, 100 * load, 1e3 * extra_s, peak_mb, 1e3 * report_s))
    rows.append(("ratio", *(large / max(small, 1e-9) for small, large in
                            zip(rows[0][1:], rows[1][1:]))))
    table(f"{title}, for {SECONDS} s (goal: ten times as many cost at most 12 times as much)",
          ("", "CPU ms", "steady % of a core", "ms before and after", "peak MB", "report ms"), rows)


def threads(rig):
    growth(rig, "Parked threads", "parked", (1000, 10000))


def processes(rig):
    rows = []
    for count in 100, 1000:
        script = f"for i in $(seq {count}); do sleep 600 & done; echo ready; wait"
        parent = rig.start("sh", "-c", script)
        _, record_cpu_s = rig.timed(*rig.recorder(parent, DEFAULT_HZ, SECONDS))
        patch_s, _ = rig.timed(rig.program, "calls", "--patch", "-e", "libc:malloc", "-d", 0.1,
                               "-p", parent.pid, stdout=subprocess.DEVNULL)
        rig.close()
        rows.append((count, 100 * record_cpu_s / SECONDS, patch_s))
    table("Sleeping processes (goal: ten times as many cost at most 12 times as much)",
          ("", "record, % of a core", "s to arm and remove a probe"), rows)


def libraries(rig):
    """Each has a build id of its own, so that none is taken for a copy of another."""
    marker = bytes.fromhex("5ca1ab1e" * 4)
    model = rig.build(harness.TEST / "example/thermo.c", "-shared", "-fPIC",
                      f"-Wl,--build-id=0x{marker.hex()}").read_bytes()
    for number in range(500):
        (rig.folder / f"{number}.so").write_bytes(model.replace(marker, number.to_bytes(16, "big")))
    growth(rig, "Loaded libraries", "libraries", (50, 500))


if __name__ == "__main__":
    main(__doc__, startup, build, clang, threads, processes, libraries)
