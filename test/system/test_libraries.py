"""An address belongs to the file that was mapped there, whatever becomes of that file."""
import os
import random
import re
import shutil

import pytest

import harness
from stacks import (all_complete, assert_plugins_stay_apart, from_main, own_copy, plugin, record,
                    sample, symbol_address, tool, usual)

HOT = ("main", "run_first", "plugin_run", "hot", "inlined")


@pytest.fixture
def host(build):
    return build("stacks/host.c")


@pytest.fixture
def impostor(build):
    """The same size and layout as the plugin, with another name for the hot function."""
    return plugin(build, "-DHOT=bad")


def assert_is_the_mapped_code(stacks, library):
    """Only the exported names are in the target's memory."""
    stack = from_main(usual(stacks))
    assert stack[:3] == HOT[:3]
    assert stack == HOT or stack[3].endswith(f"+{symbol_address(library, 'hot'):#x}")


@pytest.mark.parametrize("linker", ["bfd", "lld"])
@pytest.mark.parametrize("successor", ["nothing", "impostor", "fifo"])
def test_a_deleted_library_is_still_the_one_that_runs(sh, build, host, impostor, successor, linker):
    original = plugin(build, f"-fuse-ld={linker}")
    library = own_copy(sh, original)
    process = sh.start(host, "load", library)
    library.unlink()
    if successor == "impostor":
        shutil.copy(impostor, library)
    elif successor == "fifo":
        os.mkfifo(library)
    assert_is_the_mapped_code(record(sh, process.pid), original)


def test_root_reads_a_deleted_library_whole(root, build, host):
    library = own_copy(root, plugin(build))
    process = root.start(host, "load", library)
    library.unlink()
    assert from_main(usual(record(root, process.pid))) == HOT


def test_a_library_from_a_memfd(sh, build, host):
    assert_is_the_mapped_code(sample(sh, host, "memfd", plugin(build)), plugin(build))


@pytest.mark.alone
def test_libraries_that_alternate_at_one_address_stay_apart(sh, build, host, impostor):
    stacks = sample(sh, host, "alternate", plugin(build), impostor, samples=500)
    assert_plugins_stay_apart(stacks)


@pytest.mark.alone
def test_libraries_stay_apart_before_any_has_been_seen_to_go(sh, build, host, impostor):
    """A thread that takes the sampler's CPU as it is let go can load the known library again."""
    target = sh.start(host, "alternate", plugin(build), impostor)
    assert_plugins_stay_apart(stack for _ in range(40)
                              for stack in record(sh, target.pid, seconds=0.01, samples=1))


def record_overwriting(sh, host, *arguments):
    """A sample that is preempted while libraries change is not believed, so a busy machine takes
    longer over half a second's worth."""
    return record(sh, sh.start(host, "overwrite", *arguments).pid, "-F", 199, seconds=1,
                  samples=100)


@pytest.mark.alone
def test_a_library_overwritten_between_two_loads_gets_its_new_names(sh, build, host, impostor):
    stacks = record_overwriting(sh, host, plugin(build), impostor)
    # A sample whose file is overwritten before it is unwound has no callers.
    cut = sum(weight for stack, weight in stacks.items() if stack[0] == "[cut]")
    assert cut < 0.2 * sum(stacks.values())
    assert_plugins_stay_apart(stack for stack in stacks if stack[0] != "[cut]")


@pytest.mark.alone
def test_two_builds_without_an_id_and_with_one_mtime_stay_apart(sh, build, host):
    builds = [plugin(build, "-Wl,--build-id=none", *flags) for flags in ((), ("-DHOT=bad",))]
    stacks = record_overwriting(sh, host, *builds, "keep-mtime")
    assert_plugins_stay_apart(stack for stack in stacks if stack[0] != "[cut]")


@pytest.mark.parametrize("how, linker", [("page", "bfd"), ("text", "bfd"), ("text", "lld"),
                                         ("file", "bfd"), ("everything", "bfd")])
def test_code_that_has_been_moved_keeps_its_file(sh, build, how, linker):
    program = build("stacks/moved.c", "-Wl,-z,now", f"-fuse-ld={linker}")
    assert from_main(usual(sample(sh, program, how))) == ("main", "run", "leaf")
    assert harness.row(sh.report("--by", "function"), "leaf")["library"] == "moved"


@pytest.mark.parametrize("how, prefix", [("whole", "junk"), ("whole", "elf"),
                                         ("only_code", "junk")])
def test_a_library_mapped_from_inside_a_larger_file(sh, build, impostor, how, prefix):
    first = impostor.read_bytes() if prefix == "elf" else b"PK"
    inner = plugin(build, "-Wl,-e,plugin_run", "-fno-stack-protector").read_bytes()
    (sh.folder / "bundle").write_bytes(first.ljust(0x20000, b"x") + inner + b"more")
    stacks = sample(sh, build("stacks/moved.c"), how, "bundle", 0x20000)
    assert from_main(usual(stacks)) == ("main", "run", *HOT[2:])
    assert harness.row(sh.report("--by", "function"), "hot")["library"] == "bundle@0x20000"


def test_each_copy_of_a_library_has_its_own_load_bias(sh, build, host):
    stacks = sample(sh, host, "twice", plugin(build), samples=100)
    assert {from_main(stack) for stack, _ in stacks.most_common(2)} == {
        HOT, ("main", "run_second", *HOT[2:])}


def start_in_namespaces(sh, host, how, library):
    process = sh.spawn(host, how, library)
    if not process.stdout.readline():
        pytest.skip(f"the kernel denies user namespaces: {process.stderr.read()}")
    return process


@pytest.fixture
def folders(sh):
    for name in "real", "decoy":
        (sh.folder / name).mkdir()
    return sh.folder / "real", sh.folder / "decoy"


@pytest.mark.parametrize("decoy", ["impostor", "fifo"])
def test_a_mount_namespace_with_another_file_at_the_path(sh, build, host, impostor, folders, decoy):
    real, seen = folders[0], folders[1] / "libplugin.so"
    shutil.copy(plugin(build), real)
    if decoy == "fifo":
        os.mkfifo(seen)
    else:
        shutil.copy(impostor, seen)
    stacks = record(sh, start_in_namespaces(sh, host, "namespaces", seen).pid)
    assert any(from_main(stack) == HOT for stack in stacks)


def test_a_debug_file_that_only_the_target_can_see(sh, build, host, folders):
    real, decoy = folders
    shutil.copy(plugin(build), real)
    tool("objcopy", "--only-keep-debug", "libplugin.so", "plugin.debug", cwd=real)
    tool("objcopy", "-S", "--add-gnu-debuglink=plugin.debug", "libplugin.so", cwd=real)
    stacks = record(sh, start_in_namespaces(sh, host, "namespaces", decoy / "libplugin.so").pid)
    assert any(from_main(stack) == HOT for stack in stacks)


def test_a_chroot_with_another_file_at_the_path(sh, build, host, impostor, folders):
    library = own_copy(sh, plugin(build))
    inside = folders[1] / library.relative_to("/")
    inside.parent.mkdir(parents=True)
    shutil.copy(impostor, inside)
    assert from_main(usual(record(sh, start_in_namespaces(sh, host, "chroot", library).pid))) == HOT


def test_children_that_live_briefly_have_named_frames(sh, build, host):
    stacks = sample(sh, host, "children", plugin(build), seconds=0.3, samples=300)
    assert any(stack[-5:] == ("run_for", *HOT[1:]) for stack in stacks)
    assert not [stack for stack in stacks if "run_first" in stack and "+0x" in stack[-1]]


def test_more_libraries_than_descriptors(sh, build, host):
    libraries = [own_copy(sh, plugin(build), f"lib{i}.so") for i in range(1100)]
    process = sh.start(host, "load", *libraries)
    stacks = record(sh, process.pid, seconds=1.5, prefix=("prlimit", "--nofile=1024"))
    assert all_complete(stacks) and from_main(usual(stacks))[2:] == HOT[2:]


def test_odd_bytes_in_paths(sh, build, host):
    name = os.fsdecode(b"lib a;<script>=cmd \xe9\n.so")
    stacks = sample(sh, host, "load", own_copy(sh, plugin(build), name))
    assert from_main(usual(stacks)) == HOT
    assert harness.row(sh.report("--by", "function"), "hot")["library"].startswith("lib a;<script>")


def section_extent(path, name):
    found = re.search(rf"{re.escape(name)} +\w+ +\w+ (\w+) (\w+)", tool("readelf", "-SW", path))
    return int(found[1], 16), int(found[2], 16)


@pytest.mark.parametrize("section", [".debug_info", ".debug_abbrev", ".debug_line", ".symtab",
                                     ".shstrtab", ".eh_frame", ".eh_frame_hdr", "truncated"])
def test_a_corrupt_library_costs_only_its_own_names(sh, build, host, section):
    library = own_copy(sh, plugin(build))
    content = bytearray(library.read_bytes())
    if section == "truncated":
        del content[section_extent(library, ".debug_info")[0] + 40:]
    else:
        offset, size = section_extent(library, section)
        content[offset + 4:offset + size] = random.Random(1).randbytes(size - 4)
    library.write_bytes(content)
    sound = plugin(build, "-DHOT=sound", name="libsound.so")
    stacks = sample(sh, host, "load", library, sound, samples=100)
    assert any(stack[-4:] == ("run_second", "plugin_run", "sound", "inlined") for stack in stacks)
    assert harness.row(sh.report("--by", "library"), "libplugin.so")["cpu_self_s"] > 0
