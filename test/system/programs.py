"""Programs that nobody wrote for stacktally, each kept busy until it is ended."""
import contextlib
import os
import pathlib

import harness
from stacks import SOURCES, tool

PYTHON = """
import decimal, hashlib, json, re, ssl, time, zlib
while True:
    text = json.dumps([{str(i): i / 7} for i in range(2000)])
    json.loads(text), re.findall(r"\\d+", text), zlib.compress(text.encode())
    hashlib.sha256(text.encode() * 20).digest(), decimal.Decimal(2).sqrt(), time.time()
"""
PERL = "while (1) { my %h = map { $_ => sqrt } 1 .. 5000; $_ =~ s/(\\d)/$1$1/g for sort keys %h }"
SQL = """with recursive n(i) as (select 1 union all select i + 1 from n)
select count(*) from n where (select count(distinct hex(randomblob(2)) || value)
                              from json_each('[' || i || ',1,2,3,4,5,6,7,8,9]')) < 0"""


def redis(sh):
    socket = sh.folder / "redis.sock"
    server = sh.spawn("/usr/bin/redis-server", "--port", 0, "--unixsocket", socket, "--save", "")
    harness.wait_until(socket.exists, "redis listens")
    sh.spawn("redis-benchmark", "-s", socket, "-l", "-q", "-P", 50, "-n", 5000, "-r", 10000)
    return server.pid


def cc1plus(sh):
    (sh.folder / "large.cc").write_text("#include <bits/stdc++.h>\n" + "".join(
        f"struct T{i} {{ int v; }}; int f{i}(std::map<int, std::deque<T{i}>> m) "
        f"{{ return m[{i}].emplace_back().v; }}\n" for i in range(300)))
    driver = sh.spawn("g++", "-O2", "-S", "large.cc").pid
    children = pathlib.Path(f"/proc/{driver}/task/{driver}/children")

    def compiler():
        with contextlib.suppress(FileNotFoundError):
            return next((int(pid) for pid in children.read_text().split()
                         if pathlib.Path(f"/proc/{pid}/comm").read_text() == "cc1plus\n"), None)
    return harness.wait_until(compiler, "cc1plus runs")


def rust(sh):
    tool("rustc", "-O", SOURCES / "busy.rs", cwd=sh.folder)
    return sh.start(sh.folder / "busy").pid


def go(sh):
    tool("go", "build", "-o", "busy", SOURCES / "busy.go", cwd=sh.folder,
         env=os.environ | {"GOCACHE": str(sh.folder / "cache")})
    return sh.start(sh.folder / "busy").pid


# Each starts its program in the shell it is given, and returns the pid to sample.
PROGRAMS = {
    "python3": lambda sh: sh.spawn("/usr/bin/python3", "-c", PYTHON).pid,
    "perl": lambda sh: sh.spawn("/usr/bin/perl", "-e", PERL).pid,
    "sqlite3": lambda sh: sh.spawn("/usr/bin/sqlite3", ":memory:", SQL).pid,
    "xz": lambda sh: sh.spawn("sh", "-c", "exec /usr/bin/xz -T2 </dev/urandom >/dev/null").pid,
    "redis-server": redis,
    "cc1plus": cc1plus,
    "rust": rust,
    "go": go,
}
