"""The parser of numbers in table cells and text fields, with a decimal point or a decimal comma.

Most cells determine their own value. Only the form `1,234` is ambiguous, and
`detect_decimal_comma` resolves it from the other cells and from the table's delimiter.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence

from ..runtime.errors import BandfoldError

_DECIMAL_COMMA_PATTERN = re.compile(
    r"""[-−+]?
    (   0,\d+                           # 0,123
    |   [\d.\s']*\d,(\d{1,2}|\d{4,})    # 1,5 or 1,2345
    |   \d,\d+(?=e)                     # 1,234e5
    |   \d{4,},\d+                      # 1234,567
    |   \d{1,3}([.\s']\d{3})+,\d+       # 1.234,567
    )
    (e.*)?\s*%?""",
    re.IGNORECASE | re.VERBOSE,
)
_THOUSANDS_COMMA_PATTERN = re.compile(
    r"""[-−+]?\d{1,3}
    (   (,\d{2,3})+,\d{3}               # 1,234,567 or, in Indian grouping, 12,34,567
    |   (,\d{2,3})*,\d{3}\.\d*          # 1,234.5
    )
    \s*%?""",
    re.VERBOSE,
)
_AMBIGUOUS_COMMA_PATTERN = re.compile(r"[-−+]?[1-9]\d{0,2},\d{3}\s*%?")
_IGNORED_CHARACTERS_PATTERN = re.compile(r"[\s'’]")  # thousands separators in some locales
_MISSING_VALUE_MARKERS = frozenset(
    ("", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "-", "--", "–", "—", ".")
)


def has_decimal_commas(cells: Iterable[str]) -> bool:
    """Return whether any of `cells` is a number whose comma cannot be a thousands separator."""
    return any("," in cell and _DECIMAL_COMMA_PATTERN.fullmatch(cell) for cell in cells)


def has_ambiguous_comma(cell: str) -> bool:
    """Return whether `cell` has the form `1,234`, which is either 1.234 or 1234."""
    return _AMBIGUOUS_COMMA_PATTERN.fullmatch(cell) is not None


def detect_decimal_comma(cells: Sequence[str], delimiter: str | None) -> bool | None:
    """Return whether `1,234` has a decimal comma in a table, or None if that is undetermined.

    Unambiguous numbers among `cells` take precedence. Otherwise a semicolon as `delimiter`
    implies decimal commas, because spreadsheets use it in the locales that have them.
    """
    if has_decimal_commas(cells):
        return True
    if any("," in cell and _THOUSANDS_COMMA_PATTERN.fullmatch(cell) for cell in cells):
        return False
    if delimiter == ";":
        return True
    return None


def create_ambiguous_comma_error(table_name: str, cell: str) -> BandfoldError:
    """Return the error for a `cell` of the form `1,234` that its table does not resolve."""
    return BandfoldError(
        f"In {table_name}, the comma of '{cell}' may mark decimals or thousands; write the "
        "numbers with a decimal point and without thousands separators."
    )


def normalise_separators(text: str, decimal_comma: bool) -> str:
    """Return `text` with a decimal point, and without commas or points that separate thousands.

    If both occur, the last is the decimal separator. `decimal_comma` applies only to `1,234`.
    """
    if "," not in text:
        return text
    if text.rfind(".") > text.rfind(",") or _THOUSANDS_COMMA_PATTERN.fullmatch(text):
        return text.replace(",", "")
    if has_ambiguous_comma(text) and not decimal_comma:
        return text.replace(",", "")
    return text.replace(".", "").replace(",", ".")


def parse_number(cell: str, decimal_comma: bool) -> float | None:
    """Return the number in `cell`, NaN for a missing-value marker, or None for other text.

    `1,234` is 1.234 if `decimal_comma` is true, and 1234 otherwise. A trailing per cent sign is
    ignored.
    """
    if cell.casefold() in _MISSING_VALUE_MARKERS:
        return math.nan
    if "_" in cell:  # float() would accept an identifier such as 1_2
        return None
    text = _IGNORED_CHARACTERS_PATTERN.sub("", cell).replace("−", "-").removesuffix("%")
    try:
        return float(normalise_separators(text, decimal_comma=decimal_comma))
    except ValueError:
        return None
