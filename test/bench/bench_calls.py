"""What counting adds to a call, beside ltrace and the processor's own cost."""
import json
import statistics

from rig import HERE, family_cpu_s, family_peak_mb, finish, main, rates, table

TURNS = 3


def added(rig):
    program = rig.build(HERE / "calls.c")
    counter = (rig.program, "calls", "-e", "step", "--")
    commands = {"alone": (program,),
                "two bare breakpoints": (program, "bare"),
                "stacktally calls": (*counter, program),
                "ltrace -c": ("ltrace", "-c", "-L", "-x", "step", program)}
    turns = [{name: rig.run(*command) for name, command in commands.items()} for _ in range(TURNS)]
    assert all(" 5,000 " in turn["stacktally calls"].stdout for turn in turns)
    assert all(" 5000 step" in turn["ltrace -c"].stderr for turn in turns)
    us = {name: statistics.median(int(turn[name].stdout.split()[0]) for turn in turns) / 1e3
          for name in commands}
    table("Time added to a call, measured in the target (goal: at most 10 us, and half ltrace's)",
          ("", "us added", "x stacktally"),
          [(name, us[name] - us["alone"], us[name] / us["stacktally calls"])
           for name in list(commands)[1:]])


def upkeep(rig):
    rows = []
    for name, function, target in (
            ("the example", "model_step", rig.start(rig.example())),
            ("1,000 parked threads", "main", rig.load("parked", 1000))):
        counter = rig.spawn(rig.program, "calls", "--format", "json", "-e", function, "-d", 4,
                            "-p", target.pid)
        rates(1)
        share, = rates(2, lambda: family_cpu_s(counter))
        peak_mb = family_peak_mb(counter)
        result = json.loads(counter.stdout.read())
        finish(counter)
        target.terminate()
        rows.append((name, 100 * share, peak_mb, all(row["exact"] for row in result["rows"])))
    table("What calls itself uses, sampling included", ("", "% of a core", "MB", "exact"), rows)


if __name__ == "__main__":
    main(__doc__, added, upkeep)
