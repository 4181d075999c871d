"""What sampling costs the target and the machine, beside other ways to get the same stacks.

In the side-by-side rows the target has one CPU to itself and every profiler gets another.
"""
import shutil
import statistics
import subprocess
import time

from rig import (HERE, ON_PROFILER_CPU, ON_TARGET_CPU, ask, family_cpu_s, family_peak_mb, finish,
                 harm, harness, main, rates, table)

PTRACE = ("--capture", "ptrace")
PERF = "perf record -q -N -o perf.data -e cpu-clock:u --call-graph dwarf".split()
DEFAULT_HZ = 199
WARM_UP_S = 0.3
TURNS = 7


def peer(rig, kind, target, hz, seconds):
    libraries = subprocess.check_output(["pkg-config", "--libs", "libunwind-ptrace",
                                         "libunwind-generic"], text=True).split()
    return (rig.build(HERE / "peer.c", *libraries), kind, target.pid, hz, seconds)


def perf(target, hz, seconds):
    return (*PERF, "-F", hz, "-p", target.pid, "--", "sleep", seconds)


def perf_works(rig):
    works = shutil.which("perf") and rig.run(*PERF, "true", status=None).returncode == 0
    if not works:
        print("\nperf is left out: it is missing, or the kernel denies this user its perf events")
    return works


def perf_samples(rig):
    return len(rig.run("perf", "script", "-i", "perf.data", "-G", "-F", "tid").stdout.split())


def stall(rig):
    """Short turns in rotation, so that a change in the machine's speed hits all alike."""
    target = rig.load("deep", prefix=ON_TARGET_CPU)
    turns = {
        "bare stop and resume": peer(rig, "bare", target, 1000, 0.4),
        "stacktally": rig.recorder(target, 1000, 0.4, *PTRACE),
        "libunwind-ptrace, cached": peer(rig, "libunwind-cached", target, 1000, 0.1),
        "libunwind-ptrace, stock": peer(rig, "libunwind", target, 200, 0.1),
        "eu-stack": ("sh", "-c", f"for i in 1 2 3 4 5; do eu-stack -q -p {target.pid}; done"),
    }
    if perf_works(rig):
        turns["perf --call-graph dwarf"] = perf(target, 4000, 0.3)
    results = {name: [] for name in turns}
    for _ in range(TURNS):
        for name, command in turns.items():
            ask(target)
            rig.run(*ON_PROFILER_CPU, *command)
            results[name].append(ask(target)["interrupts" if command[0] == "perf" else "stops"])

    def middle(name, figure):
        return statistics.median(turn[figure] for turn in results[name])

    bare = middle("bare stop and resume", "median_us")
    table("Stall a sample, timed inside a target 35 frames deep (goal: 1.2x bare, at most 1.5x)",
          ("", "median us", "mean us", "p99 us", "x bare", "samples"),
          [(name, middle(name, "median_us"), middle(name, "mean_us"), middle(name, "p99_us"),
            middle(name, "median_us") / bare, sum(turn["count"] for turn in results[name]))
           for name in turns])


def steady_cost(rig, target, command, seconds):
    """Stops a second, then the profiler's microseconds a stop: once warm, and from start to end."""
    def stops():
        return harm.stops_of_leader(target.pid)

    first = stops()
    profiler = rig.spawn(*ON_PROFILER_CPU, *command)
    time.sleep(WARM_UP_S)
    hz, load = rates(seconds - 2 * WARM_UP_S, stops, lambda: family_cpu_s(profiler))
    return hz, 1e6 * load / hz, 1e6 * finish(profiler) / (stops() - first)


def cpu(rig):
    target = rig.load("deep", prefix=ON_TARGET_CPU)
    turns = {"bare stop and resume": (peer(rig, "bare", target, 4000, 1.5), TURNS),
             "stacktally": (rig.recorder(target, 4000, 1.5, *PTRACE), TURNS),
             "libunwind-ptrace, cached": (peer(rig, "libunwind-cached", target, 4000, 1.5), 1)}
    results = {name: [] for name in turns}
    for turn in range(TURNS):
        for name, (command, count) in turns.items():
            if turn < count:
                results[name].append(steady_cost(rig, target, command, 1.5))
    medians = {name: list(map(statistics.median, zip(*runs))) for name, runs in results.items()}
    bare = medians["bare stop and resume"][1]
    table("Profiler CPU a sample at 4 kHz, all its processes (goal: 1.3x bare, at most 2x)",
          ("", "Hz", "us", "us with start and end", "x bare"),
          [(name, *figures, figures[1] / bare) for name, figures in medians.items()])


def saturated(rig):
    """With no CPU free the target pays for all of this, and every sample meets cold caches."""
    places = (ON_PROFILER_CPU, ON_TARGET_CPU)
    with open("/dev/urandom", "rb") as noise:
        targets = [rig.spawn(*place, "xz", "-T1", stdin=noise, stdout=subprocess.DEVNULL)
                   for place in places]

    def peers(kind):
        return [(*place, *peer(rig, f"{kind}-beside", target, DEFAULT_HZ, 2))
                for place, target in zip(places, targets)]

    turns = {"bare stop and resume": peers("bare"),
             "stacktally": [rig.recorder(targets[0], DEFAULT_HZ, 2, "-p", targets[1].pid)],
             "libunwind-ptrace, cached": peers("libunwind-cached")}
    loads = {name: [] for name in turns}
    for _ in range(TURNS):
        for name, commands in turns.items():
            profilers = [rig.spawn(*command) for command in commands]
            time.sleep(WARM_UP_S)
            loads[name] += rates(2 - 2 * WARM_UP_S, lambda: sum(map(family_cpu_s, profilers)))
            list(map(finish, profilers))
    medians = {name: statistics.median(runs) for name, runs in loads.items()}
    table("xz on each of two CPUs, at the default rate: the profiler's CPU",
          ("", "% of both CPUs", "us a sample", "x bare"),
          [(name, 100 * load / 2, 1e6 * load / 2 / DEFAULT_HZ,
            load / medians["bare stop and resume"]) for name, load in medians.items()])


def longest_stall(rig):
    script = """import mmap, time
kept = [mmap.mmap(-1, 1) for _ in range(2000)]
print("ready", flush=True)
while True:
    mmap.mmap(-1, 1).write(b"x"), sum(range(200000)), time.sleep(0.0005)"""
    target = rig.start(*ON_TARGET_CPU, "/usr/bin/python3", "-c", script)
    rows = []
    older = (rig.build("deny.c"), "PROCMAP_QUERY")
    for name, prefix in ("this kernel", ()), ("before 6.11", older):
        runs = []
        for _ in range(3):
            rig.run(*prefix, *rig.recorder(target, DEFAULT_HZ, 3))
            summary = rig.summary()
            runs.append((1e6 * summary["stall_s"] / summary["stops"], 1e6 * summary["max_stall_s"]))
        rows.append((name, *map(statistics.median, zip(*runs))))
    table("A cyclic thread with 2,000 mappings, for 3 s", ("", "mean stall us", "longest us"), rows)


def rate(rig):
    target = rig.load("deep", prefix=ON_TARGET_CPU)
    hz, cost_us, _ = steady_cost(rig, target, rig.recorder(target, 10000, 2, *PTRACE), 2)
    summary = rig.summary()
    table("One busy thread at 10 kHz (goal: held)", ("", "stops a second", "recorded", "us each"),
          [("stacktally", hz, summary["samples"] / summary["duration_s"], cost_us)])


def parked(rig):
    target = rig.load("parked", 1000)
    harness.wait_until(lambda: set(harm.thread_fields(target.pid, "State")) == {"S"}, "all sleep")
    before = harm.cpu_ns(target.pid)
    rows = []
    for name, limit in ("soft limit 1,024", "1024:"), ("hard limit 1,024", "1024:1024"):
        profiler = rig.spawn("prlimit", f"--nofile={limit}", *rig.recorder(target, DEFAULT_HZ, 3))
        time.sleep(1)
        load, = rates(1.7, lambda: family_cpu_s(profiler))
        rows.append((name, 100 * load, 100 * finish(profiler) / 3,
                     harm.cpu_ns(target.pid) - before))
    table("1,000 parked threads at the default rate (goal: at most 3% of a core, no wake-up)",
          ("descriptors", "% of a core", "% with start and end", "ns the target ran"), rows)


def footprint(rig):
    target = rig.start(rig.example())
    rows = []
    for hz in DEFAULT_HZ, 997:
        profiler = rig.spawn(*rig.recorder(target, hz, 4))
        peak_mb = 0.0
        while profiler.poll() is None:
            peak_mb = max(peak_mb, family_peak_mb(profiler))
            time.sleep(0.005)
        size = (rig.folder / "stacktally.tally").stat().st_size
        samples = rig.summary()["samples"]
        rows.append((f"stacktally, {hz} Hz", samples, size, size / samples, peak_mb))
    if perf_works(rig):
        workers = ",".join(map(str, harm.children(target.pid)))
        rig.run(*PERF, "-F", 997, "-p", workers, "--", "sleep", 1)
        samples = perf_samples(rig)
        size = (rig.folder / "perf.data").stat().st_size
        rows.append(("perf --call-graph dwarf", samples, size, size / samples, "-"))
    target.terminate()
    target.wait()
    table("4 s of the example (goal: at most 16 bytes a sample, 40 MB for all processes)",
          ("", "samples", "bytes", "bytes a sample", "peak MB"), rows)


def crowd(rig):
    def throughput():
        before = ask(target)
        time.sleep(0.7)
        after = ask(target)
        return (after["work"] - before["work"]) / (after["time_s"] - before["time_s"])

    target = rig.load("busy", 200)
    rows = []
    for mode in "auto", "ptrace":
        losses, loads = [], []
        for _ in range(3):
            alone = throughput()
            profiler = rig.spawn(*rig.recorder(target, DEFAULT_HZ, 60, "--capture", mode))
            time.sleep(1)
            start, cpu_s = time.perf_counter(), family_cpu_s(profiler)
            losses.append(100 * (1 - throughput() / alone))
            loads.append(100 * (family_cpu_s(profiler) - cpu_s) / (time.perf_counter() - start))
            profiler.terminate()
            profiler.wait()
        summary = rig.summary()
        rows.append((mode, statistics.median(losses), min(losses), max(losses),
                     statistics.median(loads), summary["stops"] / summary["duration_s"]))
    table("200 busy threads at the default rate (goal: under 2% lost)",
          ("--capture", "% lost", "least", "most", "profiler % of a core", "stops a second"), rows)


def programs(rig):
    def measure(name, target):
        profiler = rig.spawn(*ON_PROFILER_CPU, *rig.recorder(target, 4000, 2, *PTRACE))
        time.sleep(WARM_UP_S)
        load, = rates(2 - 2 * WARM_UP_S, lambda: family_cpu_s(profiler))
        total_s = finish(profiler)
        rig.close()
        summary = rig.summary()
        return (name, summary["stops"], 1e6 * load * summary["duration_s"] / summary["stops"],
                1e6 * total_s / summary["stops"],
                100 * summary["complete_samples"] / summary["samples"])

    script = "import json, re\nwhile True: re.findall(r'\\d+', json.dumps(list(range(999))))"
    rows = [measure("python3", rig.spawn(*ON_TARGET_CPU, "/usr/bin/python3", "-c", script))]
    with open("/dev/urandom", "rb") as noise:
        rows.append(measure("xz", rig.spawn(*ON_TARGET_CPU, "xz", stdin=noise,
                                            stdout=subprocess.DEVNULL)))
    server, port = harm.start_redis(rig, *ON_TARGET_CPU)
    rig.spawn(*ON_TARGET_CPU, "redis-benchmark", "-p", port, "-l", "-P", 16, "-t", "set,get,lpush",
              stdout=subprocess.DEVNULL)
    rows.append(measure("redis-server", server))
    table("Debian's programs at 4 kHz",
          ("", "stops", "profiler us a stop", "with start and end", "% complete"), rows)


if __name__ == "__main__":
    main(__doc__, stall, cpu, saturated, longest_stall, rate, parked, footprint, crowd, programs)
