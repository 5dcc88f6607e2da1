"""Puts the page together, with its styles and scripts inside, so that it needs nothing else."""

import re
from typing import Any

import jinja2
from jinja2.runtime import Markup  # type: ignore[attr-defined]

from offramp.model.kinds import KINDS
from offramp_testbed.reporting import refusals
from offramp_testbed.reporting.failures import CAUSES
from offramp_testbed.reporting.tables import PLUS_MINUS

_PARTS = jinja2.Environment(loader=jinja2.PackageLoader("offramp_testbed.pages", "parts"), autoescape=True)
_PARTS.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
_REASONS = {
    "refusals": refusals.REFUSALS,
    "fallback": refusals.FALLBACK,
    "lost": refusals.LOST,
    "failures": {reason: cause.in_words for reason, cause in CAUSES.items()},
    "causes": {reason: cause.label for reason, cause in CAUSES.items()},
}


def _prose(text: str) -> Markup:
    """Return the text escaped, with what stands between backticks as code."""
    parts = enumerate(re.split(r"`([^`]+)`", text))
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in parts)


_PARTS.filters["prose"] = _prose


def render(**content: Any) -> str:
    return _PARTS.get_template("page.html").render(content, kinds=KINDS, reasons=_REASONS, plus_minus=PLUS_MINUS)
