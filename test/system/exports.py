"""What the tests of the exports and of the page share."""
import base64
import collections
import json
import os
import pathlib
import re
import shutil
import zlib

import pytest

import harness

HOSTILE = ("<script>alert(1)</script>", "=cmd|' /C calc'!A0", "a;b c", "line?break?[31m", "café",
           '"quoted",\\', "]]>&amp;")


def web_tools():
    """Where build-aux/install-web-tools put them. `make distcheck` unpacks below the real tree."""
    if "STACKTALLY_WEB_TOOLS" in os.environ:
        return pathlib.Path(os.environ["STACKTALLY_WEB_TOOLS"])
    found = [top / ".web-tools" for top in harness.TEST.parents if (top / ".web-tools").is_dir()]
    assert found, "run build-aux/install-web-tools"
    return found[0]


def export(shell, name, *options):
    shell.stacktally("export", "-o", name, *options)
    return shell.folder / name


def unpack(path):
    """The data in a page."""
    packed = re.search(r'<script id="profile"[^>]*>([^<]*)<', path.read_text())[1]
    return zlib.decompress(base64.b64decode(packed))


def synthesize(shell, *options):
    """A made-up stacktally.tally, with recursion, inlining, cut stacks and unsampled time."""
    with open(shell.folder / "stacktally.tally", "wb") as file:
        shell.run(shutil.copy(os.environ["SYNTHESIZE"], shell.folder), *options, stdout=file)


def synthesize_hostile(shell):
    synthesize(shell, "--hostile", "--samples", 3000, "--stacks", 150, "--functions", 12,
               "--depth", 10, "--threads", 8, "--idle-threads", 2)


def record_example(shell, launcher):
    shell.record("-F", 997, "--", launcher, 2)


def count_example(shell, launcher):
    """Records with `calls`, and gives its rows."""
    result = shell.stacktally("calls", "-e", "model_step", "-o", "stacktally.tally", "--format",
                              "json", "--", launcher, 1, status=None)
    if "cannot count calls" in result.stderr:
        pytest.skip(f"the kernel gives no perf hardware breakpoints: {result.stderr}")

    rows = json.loads(result.stdout)["rows"]
    assert len(rows) == 3
    return rows


def function_times(shell, field, *options):
    """A field of `report --by function`, by the names that the exports use."""
    everything = shell.report("--by", "function")["rows"]
    counts = collections.Counter(row["name"] for row in everything)
    return {row["name"] + f" [{row['library']}]" * (counts[row["name"]] > 1): row[field]
            for row in shell.report("--by", "function", *options)["rows"] if row[field]}


def exactly(seconds):
    """Recordings count whole microseconds."""
    return pytest.approx(seconds, abs=1e-7)
