"""Migration of model documents from earlier format versions to the current one."""

from __future__ import annotations

from typing import Any


def migrate_document(document: dict[str, Any]) -> dict[str, Any]:
    """Return `document` in the current format, as a model that produces the same rasters.

    The key "version" keeps its original value.
    """
    if document["version"] < 2:
        document = _migrate_from_format_1(document)
    if document["version"] < 3:
        document = _migrate_from_format_2(document)
    return document


def _migrate_from_format_2(document: dict[str, Any]) -> dict[str, Any]:
    corrections = ["destriping", "invalid-values", "black-border", "radiometric-normalisation"]
    return document | {"corrections": corrections}


def _migrate_from_format_1(document: dict[str, Any]) -> dict[str, Any]:
    features = document["features"]
    rasters = {}
    if features["layer"] != "":
        rasters["features"] = (features["layer"], features["names"])
    if document["classes"]:
        rasters["confidence"] = ("confidence", ["Confidence"])
    nodes = []
    for node in document["links"]:
        if node["name"] == "decision":
            # In format 1 the classifier itself was the decision node, with no node for scores.
            winner_fields = {"classes": node["fields"]["classes"]}
            nodes.append(node | {"name": "scores"})
            nodes.append(node | {"kind": "winner", "sources": ["scores"], "fields": winner_fields})
        else:
            nodes.append(node)
    return document | {
        "links": nodes,
        "bands": document["bands"] | {"lag": 1},
        "extra": [],
        "references": None,
        "rasters": rasters,
        "steps": features["steps"],
    }
