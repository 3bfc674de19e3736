"""The preview's slow computations: the steps of Reduce and classify before the classifier's fit."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np

from ..engine.executor import Workspace
from ..engine.labels import sample_labelled_positions
from ..fitting.context import FitContext
from ..fitting.graph_builder import GraphBuilder
from ..io.datum_transform import apply_datum_transform
from ..io.rasters.scene import read_scene
from ..io.rasters.temporary_copies import create_unpacker
from ..model.legend import sanitise_text
from ..parameters.common import PreprocessingParameters
from ..parameters.inputs import PointTransformFactory, RasterSource, VectorFeatures
from ..runtime.execution import Runtime
from ..runtime.feedback import Feedback, Phase
from ..tasks.classification.classifiers import CLASSIFIERS
from ..tasks.classification.parameters import ReduceAndClassifyParameters
from ..tasks.reduction.features import add_reduced_features
from .classifier import PreviewClassifier
from .draft import open_training_labels
from .geometry import SceneGeometry

_EXPECTED_PHASES = (
    Phase.SAMPLING_SCENE,
    Phase.COMPARING_BANDS,
    Phase.ORDERING_FEATURES,
    Phase.READING,
    Phase.WRITING_OUTPUTS,
)


class PreviewScene:
    """A scene that is opened and preprocessed once, with the defaults of Reduce and classify.

    It is usable until `workspace` is closed, and must outlive the classifiers that it prepares.
    """

    def __init__(
        self,
        source: RasterSource,
        workspace: Workspace,
        feedback: Feedback,
        *,
        thread_count: int = 0,
        transform_factory: PointTransformFactory | None = None,
    ) -> None:
        self._parameters = ReduceAndClassifyParameters(threads=thread_count)
        self._workspace = workspace
        runtime = Runtime.from_feedback(feedback, thread_count=thread_count)
        runtime = runtime.start_phase(Phase.OPENING_INPUTS)
        unpacker = create_unpacker(workspace.scratch_directory, workspace.exit_stack, runtime)
        self._scene, _ = read_scene(source, unpacker)
        self.geometry = SceneGeometry(self._scene.grid)
        self._transform_datum = partial(
            apply_datum_transform, grid=self._scene.grid, reprojection=transform_factory
        )
        self._context: FitContext | None = None

    def prepare_classifier(self, labels: VectorFeatures, feedback: Feedback) -> PreviewClassifier:
        """Fit the feature extractors near `labels`, if any, and apply them in one pass.

        The caller must close the `exit_stack` of the returned classifier.
        """
        parameters = self._parameters
        runtime = Runtime.from_feedback(
            feedback, thread_count=parameters.threads, expected_phases=_EXPECTED_PHASES
        )
        if self._context is None:
            self._context = FitContext.from_scene(
                self._scene,
                parameters=PreprocessingParameters.from_parameters(parameters),
                workspace=self._workspace,
                runtime=runtime,
            )
        with ExitStack() as exit_stack:
            workspace = replace(self._workspace, exit_stack=exit_stack)
            builder = GraphBuilder(replace(self._context, workspace=workspace, runtime=runtime))
            sample_positions = partial(
                self._sample_positions, self._transform_datum(labels), runtime.without_progress()
            )
            features = add_reduced_features(builder, parameters)
            views = CLASSIFIERS[parameters.classifier].add_views(
                builder, features, parameters, sample_positions
            )
            executor = builder.executor
            executor.materialize(views.cached_node_names, runtime.start_phase(Phase.READING))
            overview_runtime = runtime.start_phase(Phase.WRITING_OUTPUTS)
            classifier = PreviewClassifier(
                executor, views, parameters, self._transform_datum, overview_runtime
            )
            classifier.warm_up(labels, feedback)
            classifier.exit_stack.push(exit_stack.pop_all())
        return classifier

    def _sample_positions(self, labels: VectorFeatures, runtime: Runtime) -> np.ndarray:
        features = zip(labels.geometries, labels.class_values, strict=True)
        if not any(geometry and sanitise_text(class_value) for geometry, class_value in features):
            return np.empty((0, 2), int)
        label_raster = open_training_labels(labels, self._scene.grid, runtime, self._scene.region)
        return sample_labelled_positions(label_raster, runtime)
