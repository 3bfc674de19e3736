"""XML parsing that rejects entity declarations. No other module imports an XML parser."""

from __future__ import annotations

from xml.etree.ElementTree import (  # nosec B405
    Element,
    ParseError,
    SubElement,
    TreeBuilder,
    XMLParser,
    indent,
    tostring,
)

__all__ = ["Element", "ParseError", "SubElement", "indent", "parse_xml", "tostring"]


class _DoctypeRejectingBuilder(TreeBuilder):
    def doctype(self, name: str, public_id: str, system_id: str) -> None:
        """Reject a DOCTYPE: its entities can expand exponentially, and no product has one."""
        raise ParseError("it has a DOCTYPE")


def parse_xml(text: str | bytes) -> Element:
    """Return the root element of `text`. Raise `ParseError` if it is malformed or has a DOCTYPE."""
    parser = XMLParser(target=_DoctypeRejectingBuilder())  # nosec B314
    parser.feed(text)
    return parser.close()
