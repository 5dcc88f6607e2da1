"""What decides a job's result besides its options: offramp's own code, its libraries, and the user's files."""

import functools
import hashlib
import importlib.metadata
import json
import platform
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from offramp import sources
from offramp.files import file_digest
from offramp.input_files import input_files


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


@functools.cache
def source_digest() -> str:
    """Return the digest of all offramp's code and shipped policies. Its version stays the same across edits."""
    return sources.digest_of(sources.source_files())


@functools.cache
def code_digest() -> str:
    return digest(source_digest(), platform.python_version(), _library_versions())


def _library_versions() -> dict[str, list[str]]:
    """Return the installed version, if any, of each library that offramp or one of its users' extras requires."""
    required = [line for line in importlib.metadata.requires("offramp") or () if not re.search(r"== .dev.$", line)]
    names = {"llvmlite", *(re.split(r"[^\w.-]", line)[0] for line in required)}
    return {name: [one.version for one in importlib.metadata.distributions(name=name)][:1] for name in names}


def input_digests(scenario: dict[str, Any], digest_of: Callable[[Path], str] = file_digest) -> dict[str, str]:
    return {str(path): digest_of(path) for path in input_files(scenario)}
