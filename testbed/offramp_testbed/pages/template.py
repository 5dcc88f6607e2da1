"""Puts the page together, with its styles and scripts inside, so that it needs nothing else."""

from typing import Any

import jinja2

from offramp.model.kinds import KINDS
from offramp_testbed.reporting import mishaps

_PARTS = jinja2.Environment(loader=jinja2.PackageLoader("offramp_testbed.pages", "parts"), autoescape=True)
_PARTS.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
_REASONS = {"refusals": mishaps.REFUSALS, "fallback": mishaps.FALLBACK, "lost": mishaps.LOST}


def render(**content: Any) -> str:
    return _PARTS.get_template("page.html").render(content, kinds=KINDS, reasons=_REASONS)
