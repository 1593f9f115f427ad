"""Installs the dependencies of the source in the working directory into that directory."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from manifests import RefusedError, read_plan
from merge import merge

PIP_FLAGS = ["--no-input", "--no-cache-dir", "--disable-pip-version-check", "--progress-bar", "off"]
# With SOURCE_DATE_EPOCH, byte code is checked by hash, and so outlasts being zipped.
PIP_VARIABLES = {"SOURCE_DATE_EPOCH": "315532800", "PIP_ROOT_USER_ACTION": "ignore"}


def install(scratch: Path) -> int:
    plan = read_plan()
    if not plan.requirements:
        return 0
    print("Installing from", " and ".join(plan.used))
    if plan.unused:
        print("Not used, since those come first:", ", ".join(plan.unused))
    try:
        import pip  # type: ignore[import-not-found,unused-ignore]  # noqa: F401
    except ImportError:
        print("pip was not found; install it where builds run, or add the packages to the archive")
        return 127
    requirements, pins, staged = scratch / "requirements", scratch / "locked", scratch / "packages"
    requirements.write_text("\n".join(plan.requirements), "utf-8")
    pins.write_text("\n".join(plan.pins), "utf-8")
    command = [sys.executable, "-u", "-m", "pip", "install", "--target", str(staged), *PIP_FLAGS]
    command += ["--requirement", str(requirements), "--constraint", str(pins)]
    status = subprocess.call(command, env={**os.environ, **PIP_VARIABLES})
    if status == 0 and staged.exists():
        merge(staged, Path.cwd())
    return status


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory() as directory:
            sys.exit(install(Path(directory)))
    except RefusedError as refusal:
        sys.exit(str(refusal))
