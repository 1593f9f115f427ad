"""Tries one thing from inside a sandbox, and says what came of it."""

import ctypes
import errno
import mmap
import os
import socket
import subprocess
import time
import urllib.error
import urllib.request

MIB = 1 << 20


def main(event, context):
    try:
        return str(globals()[event.path.strip("/")](event.query.get("arg", "")))
    except urllib.error.HTTPError as error:
        return f"status {error.code}"
    except urllib.error.URLError as error:
        return f"failed: {error.reason}"
    except OSError as error:
        return f"failed: {errno.errorcode.get(error.errno, error)}"


def read(path):
    with open(path) as file:
        return file.read()


def write(path):
    with open(path, "w") as file:
        return file.write("x")


def sh(command):
    return subprocess.getoutput(command)


def others(_):
    pids = [name for name in os.listdir("/proc") if name.isdigit() and int(name) != os.getpid()]
    return [read(f"/proc/{pid}/cmdline").strip("\0") for pid in pids]


def signal(pid):
    return os.kill(int(pid), 0)


def get(url):
    return urllib.request.urlopen(url, timeout=30).read().decode()


def tunnel(address):
    """Goes out as a TLS client would: by CONNECT if there is a proxy."""
    host, port = address.split(":")
    proxy = os.environ.get("HTTPS_PROXY")
    with socket.create_connection(("127.0.0.1", 3128) if proxy else (host, int(port))) as conn:
        if proxy:
            conn.sendall(f"CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n\r\n".encode())
            if b" 200 " not in conn.recv(4096):
                raise ConnectionRefusedError(errno.ECONNREFUSED, "refused")
        conn.sendall(b"GET /large HTTP/1.0\r\n\r\n")
        return len(conn.makefile("rb").read().partition(b"\r\n\r\n")[2])


def connect(address):
    host, port = address.split(":")
    socket.create_connection((host, int(port)), timeout=30).close()
    return "connected"


def unshare(_):
    return (
        errno.errorcode[ctypes.get_errno()]
        if ctypes.CDLL(None, use_errno=True).unshare(0x10000000)
        else "done"
    )


def memfd(_):
    return os.memfd_create("x")


def eat(megabytes):
    return len([b"x" * MIB for _ in range(int(megabytes))])


def eat_shared(megabytes):
    shared = mmap.mmap(-1, int(megabytes) * MIB)
    for _ in range(int(megabytes)):
        shared.write(b"x" * MIB)
    return "survived"


def eat_in_children(megabytes):
    """No one child is over the limit."""
    for _ in range(8):
        if os.fork() == 0:
            kept = b"x" * (int(megabytes) // 8 * MIB)
            time.sleep(20)
            os._exit(len(kept) and 0)
    for _ in range(8):  # in a worker, the kernel may kill one before the whole instance is ended
        os.wait()
    return "survived"


def fork(ceiling):
    children = []
    try:
        while len(children) < int(ceiling):
            children.append(os.posix_spawn("/bin/sleep", ["sleep", "600"], {}))
    except OSError:
        return f"stopped at {len(children)}"
    return "reached the ceiling"


def fill(megabytes):
    with open("/tmp/fill", "wb", buffering=0) as file:
        for _ in range(int(megabytes)):
            file.write(b"x" * MIB)
    return "reached the ceiling"
