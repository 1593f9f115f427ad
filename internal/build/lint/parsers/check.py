"""Parses the files in ../tools/files.json, and writes what it finds to ../out/findings.json."""

from __future__ import annotations

import ast
import json
import warnings
from collections.abc import Iterator

SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def names(node: ast.AST) -> Iterator[str]:
    """Yields what a module binds, also under an `if` or a `try`."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            yield child.name
        elif isinstance(child, ast.alias):
            yield child.asname or child.name
        elif isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
            yield child.id
        elif not isinstance(child, SCOPES):
            yield from names(child)


def check(path: str) -> dict[str, object]:
    with open(path, "rb") as file:
        source = file.read()
    try:
        compile(source, path, "exec", dont_inherit=True)  # It finds more than the parser alone.
        return {"names": sorted(set(names(ast.parse(source))))}
    except SyntaxError as error:
        return {"error": f"{path}:{error.lineno or 1}: {type(error).__name__}: {error.msg}"}
    except (ValueError, RecursionError, MemoryError) as error:
        return {"error": f"{path}: {type(error).__name__}: {error}"}


def main() -> None:
    warnings.simplefilter("ignore")
    with open("../tools/files.json", encoding="utf-8") as file:
        findings = [check(path) for path in json.load(file)]
    with open("../out/findings.json", "w", encoding="utf-8") as file:
        json.dump(findings, file)


main()
