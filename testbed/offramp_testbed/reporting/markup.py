"""A table as LaTeX and as HTML. Users' names stay text in both, and name no folder of this machine."""

import html
import itertools
import re
from collections.abc import Callable, Iterable, Sequence

from offramp.text import folder_hider, printable
from offramp_testbed.reporting.tables import PLUS_MINUS, Table

_MOST_ROWS_IN_A_NOTEBOOK = 60
# pdfLaTeX stops at these unless they are formulas, and a label such as ε-greedy is common.
_MATH = (
    r"α\alpha β\beta γ\gamma δ\delta ε\varepsilon ϵ\epsilon ζ\zeta η\eta θ\theta ι\iota κ\kappa λ\lambda μ\mu "
    r"ν\nu ξ\xi π\pi ρ\rho σ\sigma τ\tau υ\upsilon φ\varphi ϕ\phi χ\chi ψ\psi ω\omega Γ\Gamma Δ\Delta Θ\Theta "
    r"Λ\Lambda Ξ\Xi Π\Pi Σ\Sigma Φ\Phi Ψ\Psi Ω\Omega ±\pm ≤\leq ≥\geq ≈\approx ≠\neq ∞\infty −- †\dagger"
)
# `[` and `*` would be read as options of the row above, and quotes and dashes would join their neighbours.
_IN_LATEX = str.maketrans(
    {one: rf"\{one}" for one in "&%$#_{}"}
    | {one: f"{{{one}}}" for one in "[*`"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "\n": " "}
    | {one[0]: f"${one[1:]}$" for one in _MATH.split()}
)


def _cleaner(table: Table, more: Iterable[str] = ()) -> Callable[[str], str]:
    """Return a function that makes the table's texts printable, and cuts this machine's folders out of them."""
    hide_folders = folder_hider(itertools.chain(table.headings, *table.rows, more))
    return lambda text: printable(hide_folders(text))


def as_latex(table: Table, caption: str | None = None, label: str | None = None) -> str:
    """Return a `tabular` for booktabs. With a `caption` or a `label`, which are LaTeX, it is inside a `table`."""
    clean = _cleaner(table)

    def escaped(text: str) -> str:
        indent = r"\quad " if text.startswith("  ") else ""
        signed = re.sub(r"^-(?=\d)", "−", clean(text).strip())
        return indent + signed.translate(_IN_LATEX).replace("--", "-{}-{}")

    def in_bold(text: str) -> str:
        number, sign, margin = text.partition(PLUS_MINUS)
        return rf"\textbf{{{escaped(number)}}} {escaped(sign + margin)}".rstrip()

    def line(row: int, cells: Sequence[str]) -> str:
        shown = (in_bold(cell) if (row, at) in table.bold else escaped(cell) for at, cell in enumerate(cells))
        return " & ".join(shown) + r" \\"

    headings, *rows = itertools.starmap(line, enumerate((table.headings, *table.rows), start=-1))
    alignment = "".join("r" if is_numeric else "l" for is_numeric in table.numeric)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", headings, r"\midrule", *rows, r"\bottomrule"]
    lines.append(r"\end{tabular}")
    if caption is None and label is None:
        about = " ".join(clean(f"{table.title}. {table.note}").split())
        return "\n".join([f"% {about.replace('±', '+/-')}", *lines, ""])
    words = escaped(f"{table.title}.") if caption is None else caption.rstrip()
    if table.note:
        full_stop = "" if words.rstrip("}")[-1:] in ".?!:" else "."
        words = f"{words}{full_stop} {escaped(table.note)}".lstrip()
    opening = [r"\begin{table*}", r"\centering\footnotesize\setlength{\tabcolsep}{3pt}", rf"\caption{{{words}}}"]
    if label:
        opening.append(rf"\label{{{label}}}")
    return "\n".join([*opening, *lines, r"\end{table*}", ""])


def as_html(table: Table, warnings: Sequence[str] = ()) -> str:
    """Return the table for a notebook. Its classes keep a name with two dollar signs from being typeset."""
    clean = _cleaner(table, warnings)

    def escaped(text: str) -> str:
        return html.escape(clean(text))

    def row(tag: str, cells: Sequence[str]) -> str:
        sides = ("right" if is_numeric else "left" for is_numeric in table.numeric)
        shown = (
            f'<{tag} style="text-align:{side};white-space:pre">{escaped(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(shown)}</tr>"

    rows = table.rows[:_MOST_ROWS_IN_A_NOTEBOOK]
    is_cut = len(rows) < len(table.rows)
    more = f"These are {len(rows)} of {len(table.rows):,} rows; .frame() has all." if is_cut else ""
    return "\n".join(
        [
            '<div class="tex2jax_ignore mathjax_ignore">',
            *(f"<p><strong>Note:</strong> {escaped(warning)}</p>" for warning in warnings),
            f"<table><caption>{escaped(table.title)}</caption><thead>{row('th', table.headings)}</thead><tbody>",
            *(row("td", cells) for cells in rows),
            "</tbody></table>",
            *(f"<p>{escaped(note)}</p>" for note in (more, table.note) if note),
            "</div>",
        ]
    )
