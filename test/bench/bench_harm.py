"""How often the effects happen that no repair can undo. doc/safety.md explains them."""
import os
import pwd
import shutil

from rig import ON_PROFILER_CPU, ON_TARGET_CPU, harm, main, table

SECONDS = 5
SETTINGS = [("auto", 199), ("ptrace", 199), ("ptrace", 5000)]


def sampled(rig, capture, hz, *command):
    return rig.run(*ON_PROFILER_CPU, rig.program, "record", "--capture", capture, "-F", hz, "--",
                   *ON_TARGET_CPU, *command, status=None).stdout


def counts(rig, case, kind):
    for capture, hz in SETTINGS:
        tally = harm.tally(sampled(rig, capture, hz, *harm.command(rig.build, case, SECONDS)))
        yield f"{capture}, {hz} Hz", tally["calls"], tally[kind]


def sibling(rig):
    table("A handled signal to a busy process, whose other thread waits in epoll_wait",
          ("", "signals", "EINTR in the sibling"), counts(rig, "signals/sibling", "altered"))


def control(rig):
    table("recvmsg of 1 MiB with MSG_WAITALL and room for descriptors, on a Unix socket",
          ("", "calls", "short"), counts(rig, "transfers/wait-all:with-control", "altered"))


def leaks(rig):
    program = rig.build("harm/prompt.c", "-fsanitize=address")
    loop = 'for i in {1..300}; do "$0" tcdrain 0.002 >/dev/null 2>&1; echo $?; done'
    rows = []
    for capture, hz in SETTINGS:
        statuses = sampled(rig, capture, hz, "bash", "-c", loop, program).split()
        rows.append((f"{capture}, {hz} Hz", len(statuses), len(statuses) - statuses.count("0")))
    table("A program with LeakSanitizer", ("", "runs", "failed"), rows)


def timeouts(rig):
    table("Timed waits of every kind", ("", "waits", "twice as long"),
          counts(rig, "waits/timeouts", "late"))


def setuid(rig):
    if os.geteuid() != 0:
        print("\nThe setuid row is left out: only root can make the file")
        return
    helper = shutil.copy(rig.build("harm/euid.c"), rig.folder / "euid")
    owner = pwd.getpwnam("daemon").pw_uid
    os.chown(helper, owner, -1)
    helper.chmod(0o4755)
    loop = 'for i in {1..1000}; do (for j in {1..5000}; do :; done; exec "$0"); done'
    rows = []
    for capture, hz in SETTINGS:
        users = sampled(rig, capture, hz, "bash", "-c", loop, helper).split()
        rows.append((f"{capture}, {hz} Hz", len(users), len(users) - users.count(str(owner))))
    table("A setuid program, run by a process that has computed for some milliseconds",
          ("", "runs", "without its privilege"), rows)


if __name__ == "__main__":
    main(__doc__, sibling, control, leaks, timeouts, setuid)
