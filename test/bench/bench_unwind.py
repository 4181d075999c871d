"""What unusual files cost per sample, beside an ordinary one."""
import rig

RATE_HZ, SECONDS = 4000, 1.5
BUILDS = {"ordinary": (), "lld": ("-fuse-ld=lld",), "no table": ("-Wl,--no-eh-frame-hdr",),
          ".debug_frame": ("-fno-asynchronous-unwind-tables",), "32-bit": ("-m32",),
          "deleted": ("-DDELETED",)}


def unusual(shell):
    rows = []
    for name, flags in BUILDS.items():
        program = shell.build("stacks/shapes.c", *flags)
        target = shell.start(*rig.ON_TARGET_CPU, program, "frames_35")
        if name == "deleted":
            program.unlink()
        (shell.folder / "stacktally.tally").unlink(missing_ok=True)
        _, cpu_s = shell.timed(*rig.ON_PROFILER_CPU, *shell.recorder(target, RATE_HZ, SECONDS))
        target.kill()
        summary = shell.summary()
        cost_us = 1e6 * cpu_s / summary["samples"]
        rows.append([name, cost_us, cost_us / rows[0][1] if rows else 1.0,
                     100 * summary["complete_samples"] / summary["samples"]])
    rig.table("Profiler CPU per sample, 35 frames", ["file", "us", "x ordinary", "% complete"],
              rows)


if __name__ == "__main__":
    rig.main(__doc__, unusual)
