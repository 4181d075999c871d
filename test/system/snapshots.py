"""Takes snapshots and reads them."""
import json

import harm
from harness import wait_until


def take(sh, target, *options):
    return json.loads(sh.stacktally("snapshot", "--format", "json", *options, "-p", target).stdout)


def wait_until_asleep(pid, threads=1):
    """Waits until the process and its descendants have that many threads, and none runs."""
    def settled():
        states = [state for member in harm.family(pid)
                  for state in harm.thread_fields(member, "State")]
        return len(states) >= threads and "R" not in states
    wait_until(lambda: settled() and settled(), "all threads sleep")


def threads(snapshot):
    return [thread | dict(frames=group["frames"], stack=group["stack"])
            for group in snapshot["groups"] for thread in group["threads"]]


def by_name(snapshot, pid):
    return {thread["name"]: thread for thread in threads(snapshot) if thread["pid"] == pid}


def functions(group):
    return [frame["function"] for frame in group["frames"]]
