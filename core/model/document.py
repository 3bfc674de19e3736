"""Conversion between a `Model` and the JSON document of a model file. See docs/models.md.

A document is untrusted input, so every value is validated when it is read.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..parameters.choices import Correction
from ..parameters.limits import MAX_BANDS, MAX_NOISE_LAG
from .bands import AncillaryBand, Provenance, ScaledBands
from .columns import DECISION_COLUMN_COUNT
from .graph import ANCILLARY, POSITION, ComputationGraph
from .legend import MAX_CLASS_VALUE, Legend, LegendClass, is_hex_colour, sanitise_text
from .model import CONFIDENCE_OUTPUT, DECISION, NOVELTY, Model, RasterOutput, TrainingSceneMetadata
from .references import ReferenceSpectra
from .stored_names import STORED_REFERENCES, StoredStep

JsonObject = dict[str, Any]
# Both take the name of a member of the archive.
ArrayWriter = Callable[[str, np.ndarray], None]
ArrayReader = Callable[[str], np.ndarray]

_MAX_NODE_COUNT = 32
_MAX_FEATURE_COUNT = 2 * MAX_BANDS
_MAX_REFERENCE_COUNT = 10_000
_TRANSFORM_COEFFICIENT_COUNT = 6
_RASTER_OUTPUT_NAMES = {
    "features",
    "confidence",
    "probabilities",
    "fractions",
    "quantity",
    "uncertainty",
}


def serialise_model(
    model: Model, stored_steps: Sequence[StoredStep], write_array: ArrayWriter
) -> JsonObject:
    """Return the document of `model`, without the header, and pass its arrays to `write_array`."""
    scene = model.training_scene
    nodes = _serialise_nodes(model, stored_steps, write_array)
    references = None
    if scene.reference_spectra:
        field_values = STORED_REFERENCES.get_field_values(scene.reference_spectra)
        references = _serialise_fields(field_values, "scene", write_array)
    classes = model.legend.classes if model.legend else ()
    return {
        "settings": model.parameters,
        "bands": {
            "count": scene.band_count,
            "numbers": (model.bands.indices + 1).tolist(),
            "wavelengths": None if scene.wavelengths is None else scene.wavelengths.tolist(),
            "lows": model.bands.lows.tolist(),
            "highs": model.bands.highs.tolist(),
            "steps": scene.provenance.step_names,
            "digest": scene.provenance.digest,
            "lag": scene.provenance.lag,
        },
        "extra": [[band.name, band.low, band.high] for band in scene.ancillary_bands],
        "corrections": [correction.key for correction in scene.corrections],
        "references": references,
        "ground": {"shape": scene.shape, "transform": scene.transform, "crs": scene.crs},
        "links": nodes,
        "rasters": {
            name: [output.node_name, output.band_names, output.colours]
            for name, output in model.raster_outputs.items()
        },
        "steps": model.step_names,
        "classes": [[entry.value, entry.name, entry.colour] for entry in classes],
        "named": bool(model.legend and model.legend.has_names),
        "min_confidence": model.min_confidence,
    }


def _serialise_nodes(
    model: Model, stored_steps: Sequence[StoredStep], write_array: ArrayWriter
) -> list[JsonObject]:
    stored_steps_by_type = {stored_step.step_type: stored_step for stored_step in stored_steps}
    entries = []
    for index, node in enumerate(model.nodes):
        stored_step = stored_steps_by_type[type(node.step)]
        field_values = stored_step.get_field_values(node.step)
        entries.append(
            {
                "name": node.name,
                "sources": node.input_names,
                "kind": stored_step.kind,
                "fields": _serialise_fields(field_values, str(index), write_array),
            }
        )
    return entries


def _serialise_fields(
    field_values: Mapping[str, Any], member_prefix: str, write_array: ArrayWriter
) -> JsonObject:
    """Write the arrays among `field_values`; return the values with member names in their place."""
    entries = dict(field_values)
    for field_name, value in field_values.items():
        if isinstance(value, np.ndarray):
            member_name = f"{member_prefix}-{field_name}.npy"
            write_array(member_name, value)
            entries[field_name] = member_name
    return entries


def deserialise_model(
    document: JsonObject, stored_steps: Sequence[StoredStep], read_array: ArrayReader
) -> Model:
    """Return the model of `document`, which has the current format, with arrays from `read_array`.

    An invalid value raises `ValueError`, and a malformed structure any built-in error.
    """
    bands = _parse_scaled_bands(document["bands"])
    training_scene = _parse_training_scene(document, len(bands.indices), read_array)
    graph = ComputationGraph(len(bands.indices), len(training_scene.ancillary_bands))
    _add_nodes(graph, document["links"], stored_steps, read_array)
    legend = _parse_legend(document, graph)
    raster_outputs = {
        name: _parse_raster_output(name, entry, graph)
        for name, entry in document["rasters"].items()
    }
    model = Model(
        graph=graph,
        bands=bands,
        training_scene=training_scene,
        parameters=dict(document["settings"]),
        raster_outputs=raster_outputs,
        step_names=tuple(map(sanitise_text, document["steps"])),
        legend=legend,
        min_confidence=float(document["min_confidence"]),
    )
    _check_outputs(model)
    return model


def _parse_numbers(values: Any, expected_count: int, key: str) -> np.ndarray:
    numbers = np.array(values, float)
    if numbers.shape != (expected_count,):
        raise ValueError(f"{key!r} must have shape ({expected_count},), got {numbers.shape}.")
    if not np.isfinite(numbers).all():
        raise ValueError(f"{key!r} must be finite, got NaN or infinity.")
    return numbers


def _parse_fields(entries: JsonObject, read_array: ArrayReader) -> dict[str, Any]:
    """Return a step's field values. A string is the member name of an array."""
    return {
        field_name: read_array(value) if isinstance(value, str) else value
        for field_name, value in entries.items()
    }


def _parse_scaled_bands(entry: JsonObject) -> ScaledBands:
    used_band_count = len(entry["numbers"])
    scene_band_count = int(entry["count"])
    band_numbers = _parse_numbers(entry["numbers"], used_band_count, "numbers")
    lows = _parse_numbers(entry["lows"], used_band_count, "lows")
    highs = _parse_numbers(entry["highs"], used_band_count, "highs")
    if max(scene_band_count, used_band_count) > MAX_BANDS:
        raise ValueError(
            f"The band count must be at most {MAX_BANDS}, "
            f"got {scene_band_count} with {used_band_count} in use."
        )
    if not 0 < band_numbers.min() <= band_numbers.max() <= scene_band_count:
        raise ValueError(
            f"Band numbers must be from 1 to {scene_band_count}, "
            f"got {band_numbers.min():g} to {band_numbers.max():g}."
        )
    if not (highs > lows).all():
        raise ValueError(f"'highs' must exceed 'lows', got a range of {(highs - lows).min():g}.")
    return ScaledBands(indices=band_numbers.astype(int) - 1, lows=lows, highs=highs)


def _parse_training_scene(
    document: JsonObject, used_band_count: int, read_array: ArrayReader
) -> TrainingSceneMetadata:
    bands_entry = document["bands"]
    grid_entry = document["ground"]
    wavelengths = None
    if bands_entry["wavelengths"] is not None:
        wavelengths = _parse_numbers(bands_entry["wavelengths"], used_band_count, "wavelengths")
    reference_spectra = None
    if document["references"] is not None:
        reference_spectra = _parse_references(document["references"], used_band_count, read_array)
    height, width = map(int, grid_entry["shape"])
    transform = _parse_numbers(grid_entry["transform"], _TRANSFORM_COEFFICIENT_COUNT, "transform")
    return TrainingSceneMetadata(
        band_count=int(bands_entry["count"]),
        wavelengths=wavelengths,
        provenance=_parse_provenance(bands_entry),
        shape=(height, width),
        transform=tuple(transform),
        crs=sanitise_text(grid_entry["crs"]),
        ancillary_bands=tuple(map(_parse_ancillary_band, document["extra"])),
        reference_spectra=reference_spectra,
        is_legacy_read_mode=document["version"] == 1,
        corrections=tuple(map(Correction.parse, document["corrections"])),
    )


def _parse_provenance(bands_entry: JsonObject) -> Provenance:
    lag = bands_entry["lag"]
    if not 0 < lag <= MAX_NOISE_LAG:
        raise ValueError(f"'lag' must be from 1 to {MAX_NOISE_LAG}, got {lag}.")
    return Provenance(
        step_names=tuple(map(sanitise_text, bands_entry["steps"])),
        digest=sanitise_text(bands_entry["digest"]),
        lag=int(lag),
    )


def _parse_ancillary_band(entry: Sequence[Any]) -> AncillaryBand:
    name, *value_range = entry
    low, high = _parse_numbers(value_range, expected_count=2, key="extra")
    return AncillaryBand(name=sanitise_text(name), low=low, high=high)


def _parse_references(
    entry: JsonObject, used_band_count: int, read_array: ArrayReader
) -> ReferenceSpectra:
    references = STORED_REFERENCES.create_step(_parse_fields(entry, read_array))
    if references.input_count != used_band_count:
        raise ValueError(
            f"'references' must have {used_band_count} bands, got {references.input_count}."
        )
    reference_count = len(references.reference_features)
    if reference_count > _MAX_REFERENCE_COUNT:
        raise ValueError(
            f"'references' must have at most {_MAX_REFERENCE_COUNT} spectra, got {reference_count}."
        )
    return references


def _add_nodes(
    graph: ComputationGraph,
    entries: Sequence[JsonObject],
    stored_steps: Sequence[StoredStep],
    read_array: ArrayReader,
) -> None:
    if len(entries) > _MAX_NODE_COUNT:
        raise ValueError(f"'links' must have at most {_MAX_NODE_COUNT} nodes, got {len(entries)}.")
    stored_steps_by_kind = {stored_step.kind: stored_step for stored_step in stored_steps}
    for entry in entries:
        name = str(entry["name"])
        field_values = _parse_fields(entry["fields"], read_array)
        step = stored_steps_by_kind[entry["kind"]].create_step(field_values)
        feature_count = max(step.input_count, step.output_count)
        if feature_count > _MAX_FEATURE_COUNT:
            raise ValueError(
                f"Node {name!r} must have at most {_MAX_FEATURE_COUNT} features, "
                f"got {feature_count}."
            )
        graph.add_node(name, step, *entry["sources"])


def _parse_legend(document: JsonObject, graph: ComputationGraph) -> Legend | None:
    classes = tuple(map(_parse_legend_class, document["classes"]))
    if not classes:
        return None
    decision_step: Any = graph.nodes[DECISION].step
    if decision_step.output_count != DECISION_COLUMN_COUNT:
        raise ValueError(
            f"Node {DECISION!r} must have {DECISION_COLUMN_COUNT} output features, "
            f"got {decision_step.output_count}."
        )
    distinct_value_count = len({legend_class.value for legend_class in classes})
    if not decision_step.class_count == distinct_value_count == len(classes):
        raise ValueError(
            f"'classes' must have {decision_step.class_count} entries with distinct values, "
            f"got {len(classes)} with {distinct_value_count} distinct values."
        )
    return Legend(classes=classes, has_names=bool(document["named"]))


def _parse_legend_class(entry: Sequence[Any]) -> LegendClass:
    stored_value, name, colour = entry
    value = int(stored_value)
    if abs(value) > MAX_CLASS_VALUE:
        raise ValueError(f"A class value must be within ±{MAX_CLASS_VALUE}, got {value}.")
    _check_colour(colour)
    return LegendClass(value=value, name=sanitise_text(name), colour=colour)


def _check_colour(colour: str) -> None:
    if not is_hex_colour(colour):
        raise ValueError(f"A colour must have the form #rrggbb, got {colour!r}.")


def _parse_raster_output(name: str, entry: Sequence[Any], graph: ComputationGraph) -> RasterOutput:
    if name not in _RASTER_OUTPUT_NAMES:
        raise ValueError(f"An output must be one of {sorted(_RASTER_OUTPUT_NAMES)}, got {name!r}.")
    if len(entry) == 2:  # the colours are optional
        entry = [*entry, ()]
    node_name, band_names, colours = entry
    if len(colours) not in (0, len(band_names)):
        raise ValueError(
            f"Output {name!r} must have 0 or {len(band_names)} colours, got {len(colours)}."
        )
    for colour in colours:
        _check_colour(colour)
    if node_name in (POSITION, ANCILLARY):
        raise ValueError(f"Output {name!r} cannot be the input node {node_name!r}.")
    feature_count = graph.feature_counts[node_name]
    if len(band_names) != feature_count:
        raise ValueError(
            f"Output {name!r} must have {feature_count} band names, got {len(band_names)}."
        )
    return RasterOutput(
        node_name=node_name,
        band_names=tuple(map(sanitise_text, band_names)),
        colours=tuple(colours),
    )


def _check_outputs(model: Model) -> None:
    if not model.output_names:
        raise ValueError("A model must have at least one output, got none.")
    if model.legend and model.raster_outputs["confidence"] != CONFIDENCE_OUTPUT:
        raise ValueError(
            f"Output 'confidence' must be {CONFIDENCE_OUTPUT}, "
            f"got {model.raster_outputs['confidence']}."
        )
    if NOVELTY in model.graph.nodes:
        if not model.legend:
            raise ValueError(f"Node {NOVELTY!r} requires classes, got none.")
        feature_count = model.graph.feature_counts[NOVELTY]
        if feature_count != 1:
            raise ValueError(f"Node {NOVELTY!r} must have 1 output feature, got {feature_count}.")
    if not 0 <= model.min_confidence <= 1:
        raise ValueError(f"'min_confidence' must be from 0 to 1, got {model.min_confidence}.")
