"""Irrevocably drop every privilege that a notebook does not need.

Landlock restricts which files may be opened. It does not cover sockets, signals, file modes or new
processes, so a seccomp allowlist restricts the system calls. Both are part of Linux.
"""

import errno
import os
import platform
import resource
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import landlockpy
import seccompy
from landlockpy import AccessFS
from seccompy import ArgCmp, CmpOp

import pkteach

assert sys.platform == "linux"

CONFINEMENT_FORBIDDEN_REASON = "Landlock or seccomp is forbidden here, as it is in some containers"
SYSTEM_PATHS = (
    "/lib /lib64 /usr/lib /usr/lib64 /usr/share/fonts /usr/share/zoneinfo /etc/ld.so.cache"
)
ALLOWED_SYSCALLS = """
    read readv pread64 write writev pwrite64 lseek close dup dup2 dup3 pipe pipe2 fsync fdatasync
    open openat stat lstat fstat newfstatat statx access faccessat faccessat2 getdents64 readlink
    readlinkat getcwd chdir fchdir mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2
    ftruncate umask brk mmap munmap mremap mprotect madvise futex set_robust_list rseq sched_yield
    sched_getaffinity rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall alarm
    setitimer poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait recvfrom
    getsockname clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time times
    getrusage getrandom getpid getppid gettid getuid geteuid getgid getegid uname sysinfo exit
    exit_group
"""
CLONE_THREAD, SOCK_STREAM, FIONBIO = 0x10000, 1, 0x5421
# F_DUPFD to F_SETLKW, and F_DUPFD_CLOEXEC. F_SETOWN would let a file signal another process.
FCNTL_COMMANDS = (*range(8), 1030)
MAX_FILE_BYTES, MAX_OPEN_FILES = 50_000_000, 64


def get_unsupported_reason() -> str | None:
    """Return why this system cannot confine a process, or None if it can."""
    try:
        if platform.machine() not in ("x86_64", "aarch64") or not seccompy.supported():
            return "seccomp filters are not available"
        # Before ABI version 3, Landlock let a process truncate any file that it could read.
        if landlockpy.abi_version() < 3:
            return "it needs Linux 6.2 or later, with Landlock switched on"
    except OSError:
        return CONFINEMENT_FORBIDDEN_REASON
    return None


def list_readable_paths(secrets: list[Path]) -> list[tuple[Path, AccessFS]]:
    """List access rules for Python and its libraries, excluding ``secrets`` and bundled sources."""
    package_directory = Path(pkteach.__file__).parent
    site_directories = [
        Path(path) for path in (*site.getsitepackages(), *sys.path) if "-packages" in path
    ]
    stdlib_directory = Path(sysconfig.get_path("stdlib"))
    readable_roots = [
        *map(Path, SYSTEM_PATHS.split()),
        Path(sys.base_prefix, "lib"),
        stdlib_directory,
        package_directory,
        *site_directories,
    ]
    package_directories = [
        package_directory,
        stdlib_directory / "site-packages/pkteach",
        *(path / "pkteach" for path in site_directories),
    ]
    hidden_paths = {
        path.resolve() for path in (*secrets, *(copy / "_sources" for copy in package_directories))
    }
    hidden_paths = {path for path in hidden_paths if path.exists()}
    existing_roots = {root.resolve() for root in readable_roots if root.exists()}
    return [
        access_rule
        for root in existing_roots
        for access_rule in _iter_rules_excluding(root, hidden_paths)
    ]


def _iter_rules_excluding(path: Path, hidden_paths: set[Path]) -> Iterator[tuple[Path, AccessFS]]:
    """Yield rules that cover ``path`` except ``hidden_paths``. Landlock has no deny rules."""
    if path in hidden_paths or path.is_symlink():
        return
    if not path.is_dir():
        yield path, AccessFS.READ_FILE
    elif any(hidden_path.is_relative_to(path) for hidden_path in hidden_paths):
        yield path, AccessFS.READ_DIR
        for child_path in path.iterdir():
            yield from _iter_rules_excluding(child_path, hidden_paths)
    else:
        yield path, AccessFS.READ_DIR | AccessFS.READ_FILE


def confine_process(
    read_rules: list[tuple[Path, AccessFS]], scratch_directory: Path, memory_bytes: int
) -> None:
    """Confine this process, which must have one thread, and every thread that it starts."""
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    for resource_id, resource_limit in [
        (resource.RLIMIT_AS, used_bytes + memory_bytes),
        (resource.RLIMIT_FSIZE, MAX_FILE_BYTES),
        (resource.RLIMIT_NOFILE, MAX_OPEN_FILES),
        (resource.RLIMIT_CORE, 0),
    ]:
        resource.setrlimit(resource_id, (resource_limit, resource_limit))
    _restrict_files(read_rules, scratch_directory)
    _restrict_syscalls()


def _restrict_files(read_rules: list[tuple[Path, AccessFS]], scratch_directory: Path) -> None:
    file_access = AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE
    directory_access = (
        AccessFS.MAKE_REG | AccessFS.MAKE_DIR | AccessFS.REMOVE_FILE | AccessFS.REMOVE_DIR
    )
    with landlockpy.Ruleset() as landlock_ruleset:
        for path, access_flags in read_rules:
            with suppress(FileNotFoundError, PermissionError):
                landlock_ruleset.allow_path(path, access_flags)
        landlock_ruleset.allow_path("/dev/urandom", AccessFS.READ_FILE)
        landlock_ruleset.allow_path(os.devnull, file_access)
        landlock_ruleset.allow_path(
            scratch_directory, file_access | directory_access | AccessFS.READ_DIR | AccessFS.REFER
        )
        landlock_ruleset.restrict()


def _restrict_syscalls() -> None:
    syscall_filter = seccompy.Filter(default=seccompy.Action.ERRNO | errno.EPERM)
    for syscall_name in ALLOWED_SYSCALLS.split():
        with suppress(ValueError):  # Arm lacks the older calls
            syscall_filter.allow(syscall_name)
    for fcntl_command in FCNTL_COMMANDS:
        syscall_filter.allow("fcntl", args={1: fcntl_command})
    # Threads, but no processes. A filter cannot see clone3's flags; libc then falls back on clone.
    syscall_filter.errno("clone3", errno.ENOSYS)
    syscall_filter.allow(
        "clone", args=[ArgCmp(0, CmpOp.MASKED_EQ, CLONE_THREAD, mask=CLONE_THREAD)]
    )
    syscall_filter.allow("prlimit64", args={0: 0, 2: 0})  # read this process's limits, but set none
    syscall_filter.allow("kill", args={0: os.getpid()})
    syscall_filter.allow("tgkill", args={0: os.getpid()})
    # asyncio wakes itself through a connected pair, which cannot reach another process.
    syscall_filter.allow("socketpair", args=[ArgCmp(1, CmpOp.MASKED_EQ, SOCK_STREAM, mask=0xF)])
    syscall_filter.allow("sendto", args={4: 0})
    syscall_filter.allow("ioctl", args={1: FIONBIO})
    syscall_filter.load()
