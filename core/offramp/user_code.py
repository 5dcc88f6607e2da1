"""Runs a user's file, such as a policy or rules, with the modules beside it, and keeps them from every other such file.

Python has one table of modules, so two policies that each import their own `params.py` would share the first. Here a
file's modules are in that table only while its code runs.
"""

import ast
import atexit
import base64
import contextlib
import functools
import gc
import hashlib
import importlib.abc
import importlib.machinery
import importlib.util
import inspect
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from offramp.errors import InputError
from offramp.files import file_digest

_running: list["UserCode"] = []


class UserCode:
    """A user's file and the modules beside it. It is a context manager, inside which that code may run.

    Each source is read once, or else taken from `sources`.
    """

    def __init__(self, file: Path, sources: Mapping[Path, bytes]) -> None:
        self.file = file
        self.sources = dict(sources)
        self._data_files: dict[Path, str] = {}
        self._path = [*sys.path, str(file.parent)]
        self._modules: dict[str, ModuleType | None] = {}
        # The calling program may have a module of its own under a neighbour's name.
        for name, module in list(sys.modules.items()):
            origin = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(origin, str) and _is_users(name, origin):
                neighbours = self._files_of(name.split("."), [file.parent])
                if neighbours and Path(origin).resolve() not in neighbours:
                    self._modules[name] = None
        _watch_imports_and_files()

    def __enter__(self) -> None:
        self._outside_path = sys.path
        self._outside_modules = _swap_modules(self._modules)
        sys.path = self._path
        _running.append(self)

    def __exit__(self, *_: object) -> None:
        _running.pop()
        self._path = sys.path
        sys.path = self._outside_path
        self._modules = _swap_modules(dict.fromkeys(self._modules) | self._outside_modules)

    def load(self) -> ModuleType:
        """Run the file, and return its module."""
        name = f"offramp_policy_{hashlib.sha256(self._source(self.file)).hexdigest()[:12]}"
        spec = self._spec(name, self.file)
        with self:
            module = sys.modules[name] = importlib.util.module_from_spec(spec)
            _SourceLoader(self.file, self._source(self.file)).exec_module(module)
        self._read_later_imports()
        return module

    @functools.cached_property
    def imports_later(self) -> bool:
        """Whether a function may import one of the modules beside it, and so can run only inside this context."""
        trees = []
        for source in self.sources.values():
            with contextlib.suppress(SyntaxError, ValueError):
                trees.append(ast.parse(source))
        functions = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
        nodes = (node for function in functions for node in ast.walk(function))
        return len(self.sources) > 1 and any(isinstance(node, ast.Import | ast.ImportFrom) for node in nodes)

    @property
    def sources_as_text(self) -> dict[str, str]:
        """Its sources, in a form that JSON can hold, for `sources_from_text`."""
        return {str(path): base64.b64encode(text).decode() for path, text in self.sources.items()}

    @property
    def files_read(self) -> dict[str, str]:
        """The SHA-256 of each of the user's files that it has read so far, by its path."""
        sources = {path: hashlib.sha256(source).hexdigest() for path, source in self.sources.items()}
        return {str(path): digest for path, digest in (sources | self._data_files).items()}

    def digest(self) -> str:
        """Return a SHA-256 over its modules and the files in its folder that it has read.

        For a file that stands alone, that is the file's own SHA-256.
        """
        files = {
            os.path.relpath(path, self.file.parent): digest
            for path, digest in self.files_read.items()
            if Path(path) in self.sources or Path(path).is_relative_to(self.file.parent)
        }
        own = files.pop(self.file.name)
        if not files:
            return own
        return hashlib.sha256(repr([own, *sorted(files.items())]).encode()).hexdigest()

    def find_module(self, name: str, path: Sequence[str] | None) -> importlib.machinery.ModuleSpec | None:
        """Return the spec for one of the user's own modules, or None to leave the import to Python.

        What is installed comes first, so that a file called random.py hides nothing from a library.
        """
        usual = importlib.machinery.PathFinder.find_spec(name, path)
        if usual:
            homes = [usual.origin] if usual.origin else usual.submodule_search_locations or []
            if not all(_is_users(name, home) for home in homes):
                return None
        folders = map(Path, path) if path else self._folders()
        files = self._files_of([name.rpartition(".")[2]], folders)
        if files:
            return self._spec(name, files[0])
        if usual and not usual.origin:  # A package that is only a folder.
            self._modules[name] = None
        return None

    def note_reading(self, path: Path) -> None:
        """Record the digest of a file that the code opens, if it is one of the user's own."""
        own_steps = Path(os.path.relpath(path, self.file.parent)).parts  # The file may lie in a hidden folder itself.
        is_hidden = any(step == "__pycache__" or (step.startswith(".") and step != "..") for step in own_steps)
        is_systems = path.parts[1:2] in (("proc",), ("sys",), ("dev",))
        if path not in self._data_files and _is_users("", str(path)) and not (is_hidden or is_systems):
            with contextlib.suppress(InputError), _unwatched():
                if path.is_file():
                    self._data_files[path] = file_digest(path)

    def _spec(self, name: str, file: Path) -> importlib.machinery.ModuleSpec:
        self._modules[name] = None
        spec = importlib.util.spec_from_file_location(name, file, loader=_SourceLoader(file, self._source(file)))
        assert spec, "it has a loader"
        return spec

    def _source(self, file: Path) -> bytes:
        if file not in self.sources:
            with _unwatched():
                self.sources[file] = file.read_bytes()
        return self.sources[file]

    def _folders(self) -> list[Path]:
        return [self.file.parent, *(Path(entry).resolve() for entry in self._path if _is_users("", entry))]

    def _files_of(self, parts: Sequence[str], folders: Iterable[Path]) -> list[Path]:
        """Return the sources that importing this dotted name runs, from the first folder that has any."""
        for folder in folders:
            stems = (folder.joinpath(*parts[: depth + 1]) for depth in range(len(parts)))
            candidates = (file for stem in stems for file in (stem / "__init__.py", Path(f"{stem}.py")))
            if files := [file for file in candidates if file in self.sources or file.is_file()]:
                return files
        return []

    def _read_later_imports(self) -> None:
        """Read the sources that functions will import when they are called.

        They are part of the code from the start.
        """
        folders = self._folders()
        files = list(self.sources)
        for file in files:  # The list grows as sources are found.
            for level, name in _imports_in(self.sources[file]):
                if name.startswith("offramp"):
                    continue
                roots = file.parents[level - 1 : level] if level else folders
                for found in self._files_of(name.split("."), roots):
                    if found not in self.sources:
                        self._source(found)
                        files.append(found)


def run_file(path: Path, what: str, sources: Mapping[Path, bytes] | None = None) -> tuple[UserCode, ModuleType]:
    """Run a file, and return its code and its module. Raise InputError, which calls it `what`, if that fails.

    The file may import its neighbours, as it could under `python FILE`. `sources` stand in for the files on disk.
    """
    try:
        code = UserCode(path.resolve(), sources or {path.resolve(): path.read_bytes()})
    except OSError as error:
        raise InputError(f"{what} {path}: {error.strerror}") from None
    try:
        with contextlib.redirect_stdout(sys.stderr):
            return code, code.load()
    except (Exception, SystemExit) as error:
        raise InputError(f"{what} {path} cannot be loaded: {_explained_in(error, str(code.file))}") from error


def names_used(code: CodeType) -> Iterator[str]:
    """Yield the names of the global variables and the attributes that a function's code uses."""
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from names_used(inner)


def sources_from_text(texts: Mapping[str, str]) -> dict[Path, bytes]:
    return {Path(name): base64.b64decode(text) for name, text in texts.items()}


def explained(error: BaseException, function: object) -> str:
    """Return what a user's function has raised in words, with the last line of its file that this passed through."""
    return _explained_in(error, getattr(getattr(function, "__code__", None), "co_filename", ""))


def _explained_in(error: BaseException, file: str) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    return f"{type(error).__name__}: {error}" + (f" ({Path(file).name}, line {lines[-1]})" if lines else "")


def _imports_in(source: bytes) -> Iterator[tuple[int, str]]:
    """Yield the level, which is 0 unless it is relative, and the dotted name of each import in a source."""
    with contextlib.suppress(SyntaxError, ValueError):  # It is told of when the import runs.
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from ((0, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((node.level, f"{node.module or ''}.{alias.name}".strip(".")) for alias in node.names)


def _is_users(module: str, path: str) -> bool:
    """Return whether a module or a file is the user's own, and not Python's, a library's or offramp's."""
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)
    return not (is_installed or path.startswith(_standard_library()) or module.startswith(("offramp", "__")))


@functools.cache
def _standard_library() -> str:
    return sysconfig.get_path("stdlib")


def _swap_modules(modules: Mapping[str, ModuleType | None]) -> dict[str, ModuleType | None]:
    """Put these in Python's table, and return what it had under their names."""
    before = {name: sys.modules.pop(name, None) for name in modules}
    sys.modules.update((name, module) for name, module in modules.items() if module)
    return before


class _SourceLoader(importlib.abc.SourceLoader):
    """It uses no cached bytecode, which misses an edit made within the same second."""

    def __init__(self, file: Path, source: bytes) -> None:
        self._file = file
        self._source = source

    def get_filename(self, fullname: str) -> str:
        return str(self._file)

    def get_data(self, path: str) -> bytes:
        return self._source if path == str(self._file) else Path(path).read_bytes()

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._source, self._file, "exec", dont_inherit=True)


class _Finder(importlib.abc.MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        return _running[-1].find_module(fullname, path) if _running else None


@contextlib.contextmanager
def _unwatched() -> Iterator[None]:
    """Let offramp read files without their counting as read by the user's code."""
    running = _running[:]
    _running[:] = []
    try:
        yield
    finally:
        _running[:] = running


@functools.cache
def _watch_imports_and_files() -> None:
    """Install, once, the hooks that tell the running code of each import and each file opened for reading."""

    def note_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or not _running:
            return
        file, _, flags = arguments
        is_read_only = not flags & os.O_ACCMODE
        if is_read_only and not isinstance(file, int):
            _running[-1].note_reading(Path(os.fsdecode(file)).resolve())

    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), _Finder())
    sys.addaudithook(note_event)
    atexit.register(gc.unfreeze)  # Only a last collection flushes a file that the code has left open.
