"""What record follows, what it writes, and what it says when it cannot."""
import json
import os
import signal
import stat
import subprocess

import pytest

import snapshots
from harness import row, wait_until

SPIN = "while :; do :; done"


def spinner(sh):
    return sh.start("sh", "-c", f"echo ready; {SPIN}")


def process_names(sh, *arguments):
    return " ".join(r["name"] for r in sh.report("--by", "process", *arguments)["rows"])


def wait_for_flush(sh, condition, what, *options):
    """Gives the first report of the growing recording that meets the condition."""
    path, sizes = sh.folder / "stacktally.tally", set()

    def report():
        if not path.exists() or (size := path.stat().st_size) in sizes:
            return None
        sizes.add(size)
        result = sh.stacktally("report", "--format", "json", *options, status=None)
        return not result.returncode and condition(found := json.loads(result.stdout)) and found
    return wait_until(report, what)


def wait_for_row(sh, by, name, field, above):
    wait_for_flush(sh, lambda report: any(r["name"] == name and r[field] > above
                                          for r in report["rows"]), f"it has {name}", "--by", by)


def wait_for_samples(sh):
    return wait_for_flush(sh, lambda report: report["summary"]["samples"] > 50,
                          "it has flushed")["summary"]["samples"]


def interrupt(recorder):
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait() == 0


def test_children_present_and_future_are_in_one_recording(sh):
    target = sh.start("sh", "-c", "sleep 60 & echo ready; read go; (md5sum /dev/zero); wait",
                      stdin=subprocess.PIPE)
    recorder = sh.spawn(sh.program, "record", "-p", target.pid, "-F", 997)
    wait_until((sh.folder / "stacktally.tally").exists, "it records")
    print("go", file=target.stdin, flush=True)
    wait_for_row(sh, "process", "md5sum", "wall_total_s", 0)
    interrupt(recorder)
    assert "sleep" in process_names(sh)


def test_no_children_leaves_them_out(sh):
    sh.record("--no-children", "--", "sh", "-c", "sleep 0.1; true")
    assert len(sh.report("--by", "process")["rows"]) == 1


def test_several_pids(sh):
    first, second = spinner(sh), spinner(sh)
    sh.record("-p", f"{first.pid},{second.pid}", "-d", 0.1)
    assert {r["pid"] for r in sh.report("--by", "process")["rows"]} == {first.pid, second.pid}


def test_name_is_waited_for(sh, build):
    name = f"a-name-beyond-fifteen-bytes-{os.getpid()}"
    program = build("shares.c", name=name)
    recorder = sh.spawn(sh.program, "record", "-n", name, "--wait")
    assert "waiting" in recorder.stderr.readline()
    sh.start(program, "never-resting")
    wait_for_row(sh, "function", "second", "cpu_total_s", 0)
    interrupt(recorder)


def test_recording_ends_with_the_target(sh):
    target = sh.start("sh", "-c", "echo ready; read go", stdin=subprocess.PIPE)
    recorder = sh.spawn(sh.program, "record", "-p", target.pid)
    wait_until((sh.folder / "stacktally.tally").exists, "it records")
    target.stdin.close()
    assert recorder.wait(timeout=20) == 0


def test_own_processes_are_no_part_of_their_parents_family(sh):
    sh.run("sh", "-c", f"'{sh.program}' record -p $$ -d 0.1; true")
    assert len(sh.report("--by", "process")["rows"]) == 1


def test_thread_that_wakes_among_many_parked_ones_is_seen(sh):
    """Three do so in turn, since one may wake just when the tracer has no CPU."""
    script = """if True:
        import os, threading, time
        for _ in range(400):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        def burst(after_s):
            time.sleep(after_s)
            while time.thread_time() < 0.2:
                sum(range(100000))
            os.write(1, b"%d " % threading.get_native_id())
            time.sleep(0.1)
        for after_s in 0.6, 1.0, 1.4:
            threading.Thread(target=burst, args=[after_s]).start()"""

    def seen_s(tid):
        rows = sh.report("--by", "library", "--thread", tid)["rows"]
        return sum(r["cpu_self_s"] for r in rows if r["name"] != "[unsampled]")
    tids = sh.record("--", "/usr/bin/python3", "-c", script).stdout.split()
    _, median_s, _ = sorted(map(seen_s, tids))
    assert median_s > 0.15


@pytest.mark.once
@pytest.mark.alone
def test_processes_that_wake_among_many_sleeping_ones_are_seen(sh):
    """Each works for less than the time between two looks at all the sleepers."""
    script = """if True:
        import os, signal, sys, time
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        workers = []
        for _ in range(400):
            workers.append(os.fork())
            while not workers[-1]:
                signal.sigwait([signal.SIGUSR1])
                until_s = time.thread_time() + 0.008
                while time.thread_time() < until_s:
                    sum(range(20000))
        print("ready", flush=True)
        sys.stdin.readline()
        time.sleep(0.5)
        for worker in workers[:80]:
            os.kill(worker, signal.SIGUSR1)
            time.sleep(0.012)
        print("done", flush=True)
        time.sleep(60)"""
    server = sh.start("/usr/bin/python3", "-c", script, stdin=subprocess.PIPE)
    recorder = sh.spawn(sh.program, "record", "-F", 499, "-p", server.pid)
    wait_for_flush(sh, lambda report: report["summary"]["processes"] == 401, "all are recorded")
    print(file=server.stdin, flush=True)
    assert server.stdout.readline() == "done\n"
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait() == 0
    rows = sh.report("--by", "library")["rows"]
    assert sum(r["cpu_self_s"] for r in rows if r["name"] != "[unsampled]") > 0.6 * 80 * 0.008


def test_more_threads_than_descriptors(sh, build):
    target = sh.start(build("../bench/load.c"), "parked", 300)
    snapshots.wait_until_asleep(target.pid, 301)
    sh.run("prlimit", "--nofile=64", sh.program, "record", "-p", target.pid, "-d", 0.3)
    summary = sh.report()["summary"]
    assert summary["complete_samples"] == summary["samples"] >= 301


def test_budget_lowers_the_rate_and_keeps_the_weights(sh):
    target = spinner(sh)
    text = sh.record("-p", target.pid, "-d", 1, "-F", 5000, "--budget", 0.2).stderr
    report = sh.report("--by", "thread")
    assert "rate was lowered" in text
    assert report["summary"]["stops"] < 2500
    assert report["rows"][0]["wall_total_s"] == pytest.approx(1, rel=0.05)


def test_recording_is_private(sh):
    sh.record("--", "true")
    assert stat.S_IMODE((sh.folder / "stacktally.tally").stat().st_mode) == 0o600


def test_earlier_recordings_are_kept(sh):
    path = sh.folder / "stacktally.tally"
    contents = []
    for _ in range(3):
        text = sh.record("--", "true").stderr
        contents.append(path.read_bytes())
    assert "stacktally.tally.old.2" in text
    assert sorted(p.read_bytes() for p in sh.folder.iterdir()) == sorted(contents)


def test_failure_to_start_touches_no_file(sh):
    sh.record("--", "true")
    before = {p: p.read_bytes() for p in sh.folder.iterdir()}
    sh.record("--", "./no-such-command", status=127)
    assert {p: p.read_bytes() for p in sh.folder.iterdir()} == before


def test_unwritable_output_is_found_before_the_command_runs(sh):
    result = sh.record("-o", "no/folder.tally", "--", "touch", "ran", status=1)
    assert "no/folder.tally" in result.stderr
    assert not (sh.folder / "ran").exists()


def test_killed_run_keeps_what_it_had_flushed(sh):
    recorder = sh.spawn(sh.program, "record", "-p", spinner(sh).pid)
    flushed = wait_for_samples(sh)
    recorder.kill()
    recorder.wait()
    result = sh.stacktally("report")
    assert "cut" in result.stdout + result.stderr
    assert sh.report()["summary"]["samples"] >= flushed


def test_full_disk_is_reported_and_the_file_still_reads(sh):
    recorder = sh.spawn(sh.program, "record", "-p", spinner(sh).pid)
    flushed = wait_for_samples(sh)
    size = (sh.folder / "stacktally.tally").stat().st_size
    sh.run("prlimit", f"--pid={recorder.pid}", f"--fsize={size + 100}")
    assert "File too large" in recorder.communicate()[1]
    assert recorder.returncode == 1
    assert sh.report()["summary"]["samples"] >= flushed


def test_recording_goes_through_a_pipe_beside_the_commands_output(sh):
    result = sh.run("sh", "-c", f"'{sh.program}' record -o - -- sh -c 'echo noise; sleep 0.1' |"
                                f"'{sh.program}' report --by process -")
    assert "sleep" in result.stdout and "noise" in result.stderr


def test_rotated_files_stand_alone_and_only_the_last_are_kept(sh, build):
    target = sh.start(build("shares.c"), "never-resting")
    recorder = sh.spawn(sh.program, "record", "-p", target.pid, "--rotate", "250ms", "--keep", 3,
                        "-o", "a b.tally")
    wait_until(lambda: max(os.listdir(sh.folder), default="") >= "a b.0005", "a fifth has begun")
    interrupt(recorder)
    names = sorted(os.listdir(sh.folder))
    last = int(names[-1].split(".")[1])
    assert names == [f"a b.{part:04}.tally" for part in range(last - 2, last + 1)]
    assert row(sh.report(*names, "--by", "function"), "second")["cpu_total_s"] > 0
    report = sh.report(names[0], "--by", "function")
    assert row(report, "rest")["wall_total_s"] == pytest.approx(
        10 * report["summary"]["duration_s"], rel=0.01)


def test_no_time_is_lost_between_rotated_files_when_ticks_are_missed(sh, build):
    target = sh.start(build("shares.c"), "never-resting")
    sh.record("-p", target.pid, "-F", 10000, "--rotate", "100ms", "-d", 1.5, "-o", "part.tally")
    names = sorted(os.listdir(sh.folder))[1:-1]
    assert len(names) > 3
    for name in names:
        report = sh.report(name, "--by", "thread")
        assert [thread["wall_total_s"] for thread in report["rows"] if not thread["cpu_total_s"]
                ] == pytest.approx([report["summary"]["duration_s"]] * 11, abs=2e-6)


@pytest.mark.parametrize("variable", ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
                                      "MV2_COMM_WORLD_RANK", "PALS_RANKID", "FLUX_TASK_RANK",
                                      "SLURM_PROCID"])
def test_ranks_have_their_own_files_and_only_the_first_prints(sh, variable):
    job = os.environ | {"SLURM_STEP_ID": "0", "SLURM_PROCID": "3"}
    texts = [sh.record("--", "true", env=job | {variable: rank}).stderr for rank in "07"]
    assert texts[0] and not texts[1]
    assert sorted(p.name for p in sh.folder.iterdir()) == ["stacktally.0.tally",
                                                           "stacktally.7.tally"]


@pytest.mark.parametrize("step", [{}, {"SLURM_STEP_ID": "4294967290"}])
def test_a_batch_script_or_an_allocations_shell_is_no_rank(sh, step):
    sh.record("--", "true", env=os.environ | {"SLURM_PROCID": "0"} | step)
    assert [p.name for p in sh.folder.iterdir()] == ["stacktally.tally"]


def test_host_and_pid_in_the_file_name(sh):
    recorder = sh.spawn(sh.program, "record", "-o", "%h.%p.100%%", "--", "true")
    assert recorder.wait() == 0
    assert (sh.folder / f"{os.uname().nodename}.{recorder.pid}.100%").exists()


@pytest.mark.parametrize("arguments, words", [
    ([], "one target"), (["-p", "1", "--", "true"], "one target"), (["-p", "x"], "process ids"),
    (["-p", "4194304"], "4194304"), (["-n", "no-such-process"], "--wait"),
    (["-F", "0", "true"], "-F"), (["-d", "soon", "true"], "-d"), (["--wait", "true"], "-n"),
    (["--capture", "magic", "true"], "no-stop"), (["--keep", "2", "true"], "--rotate"),
    (["--bogus"], "--bogus")])
def test_bad_request_gets_one_message(sh, arguments, words):
    result = sh.record(*arguments, status=None)
    assert result.returncode in (1, 2)
    assert words in result.stderr and result.stderr.count("stacktally:") == 1
    assert not list(sh.folder.iterdir())


def test_recorders_that_share_a_name_lose_no_file(sh):
    recorders = [sh.spawn(sh.program, "record", "--", "sleep", f"0.05{i}") for i in range(12)]
    assert [recorder.wait() for recorder in recorders] == [0] * 12
    files = list(sh.folder.iterdir())
    assert len({sh.report(file)["summary"]["command"] for file in files}) == len(files) == 12


def test_standard_output_by_its_path(sh):
    result = sh.run("sh", "-c", '"$0" record -o /dev/stdout -- echo noise | "$0" report -',
                    sh.program)
    assert "noise" in result.stderr


def test_process_that_is_first_seen_during_its_exec_has_one_row(sh, build):
    sh.record("-F", 100, "--", build("long-execs.c"), build("long-execs.c", name="child"))
    processes = [r for r in sh.report("--by", "process")["rows"] if r["name"] == "child"]
    threads = [r for r in sh.report("--by", "thread")["rows"] if r["name"] == "child"]

    assert processes and all(r["command"].startswith("child x x") for r in processes)
    assert sorted(r["pid"] for r in processes) == sorted({r["pid"] for r in processes})
    assert sorted(r["tid"] for r in threads) == sorted(r["pid"] for r in processes)


def test_orphan_is_followed_in_the_targets_session(sh):
    script = "echo ready; read go; (sleep 60 &); read end"
    target = sh.start("sh", "-c", script, stdin=subprocess.PIPE)
    recorder = sh.spawn(sh.program, "record", "-p", target.pid)
    wait_until((sh.folder / "stacktally.tally").exists, "sampling has begun")
    print("go", file=target.stdin, flush=True)
    wait_for_row(sh, "process", "sleep", "wall_total_s", 0.2)
    interrupt(recorder)
    assert row(sh.report("--by", "process"), "sleep")["wall_total_s"] > 0.2
