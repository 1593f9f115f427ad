"""Moves what pip has installed into the source, in place of the copies that the archive brings.

pip's own --target keeps the old copy, and with --upgrade it deletes any directory of the same name.
"""

from __future__ import annotations

import csv
import filecmp
import shutil
from pathlib import Path

from manifests import RefusedError, normal

# Packages ship these by accident, and functions have their own.
INCIDENTAL = {"test", "tests", "doc", "docs", "example", "examples", "scripts", "bin", "__init__"}


def merge(staged: Path, source: Path) -> None:
    names = {_distribution(record) for record in _records(staged)}
    for record in _records(source):
        if _distribution(record) in names:
            _uninstall(record, source)
    # As PyYAML has yaml, and python-dateutil has dateutil.
    modules = names | {name.removeprefix(prefix) for name in names for prefix in ("py", "python_")}
    _move_into(staged, source, modules)


def _records(directory: Path) -> list[Path]:
    return [*directory.glob("*.dist-info"), *directory.glob("*.egg-info")]


def _distribution(record: Path) -> str:
    return normal(record.stem.partition("-")[0])


def _uninstall(record: Path, source: Path) -> None:
    listing = record / "RECORD"
    lines = listing.read_text("utf-8", errors="replace").splitlines() if listing.is_file() else []
    _remove(record)
    for row in filter(None, csv.reader(lines)):
        file = source / row[0]
        if ".." in file.parts or source not in file.parents or not file.is_file():
            continue
        file.unlink()
        for compiled in file.parent.glob(f"__pycache__/{file.stem}.*.pyc"):
            compiled.unlink()
        for directory in (file.parent / "__pycache__", *file.parents):
            if source in directory.parents and directory.is_dir() and not any(directory.iterdir()):
                _remove(directory)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _is_module(path: Path) -> bool:
    return path.suffix in (".py", ".so") or (path / "__init__.py").is_file()


def _move_into(staged: Path, target: Path, modules: set[str]) -> None:
    """modules holds the names that are sure to be the installed packages' own."""
    for new in staged.iterdir():
        old = target / new.name
        if _is_module(new) and normal(new.stem) in modules:  # A copy with no record of its files.
            for copy in (old, target / new.stem, target / f"{new.stem}.py"):
                _remove(copy)
        if not old.exists() or target.name == "__pycache__":
            _remove(old)
            shutil.move(new, old)
        elif new.stem in INCIDENTAL and new.name != "bin":
            pass
        elif new.is_dir() and old.is_dir() and _can_share(new, old):
            _move_into(new, old, modules)
        elif _is_module(new) and not (new.is_file() and filecmp.cmp(new, old, shallow=False)):
            raise RefusedError(
                f"a dependency installs {new.name}, and the archive has another by that name; "
                "delete that if it is an old copy, and rename it if it is your own"
            )


def _can_share(new: Path, old: Path) -> bool:
    """Two directories are one package if they have the same __init__.py, or one of them has none."""
    first, second = new / "__init__.py", old / "__init__.py"
    return not (first.is_file() and second.is_file()) or filecmp.cmp(first, second, shallow=False)
