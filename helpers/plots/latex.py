"""Tables for a paper. They compile under plain pdfLaTeX, whatever the names in them."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable

import pandas as pd
from matplotlib.mathtext import get_unicode_index

# The symbols that LaTeX has without any package. Matplotlib knows which character each one is.
_MATHS = r"""
    \alpha \beta \gamma \delta \varepsilon \epsilon \zeta \eta \theta \vartheta \iota \kappa \lambda \mu \nu \xi \pi
    \rho \sigma \varsigma \tau \upsilon \phi \varphi \chi \psi \omega \Gamma \Delta \Theta \Lambda \Xi \Pi \Sigma
    \Upsilon \Phi \Psi \Omega \pm \times \div \cdot \infty \leq \geq \neq \approx \sim \in \ell \partial \nabla \Vert
    \leftarrow \rightarrow \uparrow \downarrow \dagger \ddagger
"""
_LATIN = {chr(code) for code in range(0xC0, 0x17F)} - set("ĦħĸĿŀŉŦŧ") | set("ȘșȚț–—‘’“”…")
_CHARACTERS = (
    {character: character for character in [*map(chr, range(32, 127)), *_LATIN]}
    | {character: rf"{{\fontencoding{{T1}}\selectfont {character}}}" for character in "ÐðÞþĐđŊŋĄąĘęĮįŲų"}
    | {chr(get_unicode_index(command)): f"${command}$" for command in _MATHS.split()}
    | {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}  # or a row's end reads on, or a ligature forms
    | {character: f"${character}$" for character in "<>|"}
    | {"\\": r"$\backslash$", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", '"': r'\texttt{"}'}
    | {"−": "$-$", "µ": r"$\mu$", "·": r"$\cdot$", "°": r"$^\circ$", "²": "$^2$", "³": "$^3$"}
)
_SUBSCRIPT = re.compile(r"(\$\\(?:gamma|lambda|mu|sigma))\$\\_(max|min|PAC-Bayes)\b(?!\\_)")


def _escaped(text: object) -> str:
    plain = unicodedata.normalize("NFC", " ".join(str(text).split()))
    source = "".join(_CHARACTERS.get(each, f"{{[U+{ord(each):04X}]}}") for each in plain)
    source = re.sub(r"([-',])(?=\1)", r"\1{}", source)  # two hyphens are not a dash
    return _SUBSCRIPT.sub(r"\1_{\\textrm{\\scriptsize \2}}$", source)


def _heading(text: object, side: str) -> str:
    lines = list(map(_escaped, textwrap.wrap(str(text), 14, break_long_words=False, break_on_hyphens=False)))
    stacked = r" \\ ".join(lines)
    return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{stacked}\end{{tabular}}" if len(lines) > 1 else stacked


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def table(frame: pd.DataFrame, caption: str) -> str:
    """A float of ready strings, without the index. One that is wider than the text shrinks to fit."""
    sides = "l" + "r" * (frame.shape[1] - 1)
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{_escaped(caption)}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{sides}}}",
        r"\toprule",
        _row(map(_heading, frame.columns, sides)),
        r"\midrule",
        *(_row(map(_escaped, cells)) for cells in frame.to_numpy()),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
