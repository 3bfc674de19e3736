"""The interface through which a job reports to its caller, and the phases that it reports."""

from __future__ import annotations

import logging
from enum import Enum


class Feedback:
    """Receives a job's log and progress, always on the thread that started the job."""

    def info(self, message: str) -> None:
        """Log an informational `message`."""
        logging.getLogger("bandfold").info(message)

    def warn(self, message: str) -> None:
        """Log `message` as a warning that the user should act on."""
        logging.getLogger("bandfold").warning(message)

    def progress(self, fraction: float, phase: str) -> None:
        """Report that `fraction` (0 to 1) of the job is complete, in the labelled `phase`."""

    def cancelled(self) -> bool:
        """Return True to cancel the job and leave its outputs unchanged. It is polled often."""
        return False


class Phase(Enum):
    """A stage of a job, with its label in the log and its relative weight in the progress bar.

    Members are declared in execution order, which `ProgressBar` depends on.
    """

    OPENING_INPUTS = "Opening the inputs", 1
    SAMPLING_SCENE = "Sampling the scene", 7
    COMPARING_BANDS = "Comparing bands", 12
    INSPECTING_BANDS = "Inspecting the bands", 5
    SELECTING_BANDS = "Selecting bands", 12
    ORDERING_FEATURES = "Ordering the features", 4
    READING = "Reading the raster", 18
    EMBEDDING_PIXELS = "Embedding pixels", 20
    TRAINING = "Training the classifier", 14
    FITTING = "Fitting the model", 14
    CLUSTERING = "Clustering", 13
    COMPARING_METHODS = "Comparing methods", 200
    ASSESSING_ACCURACY = "Assessing accuracy", 30
    SAMPLING_POINTS = "Sampling validation points", 30
    POSTPROCESSING = "Post-processing the map", 40
    POLYGONIZING = "Polygonizing", 40
    WRITING_OUTPUTS = "Computing the outputs", 40
    REPORTING = "Writing the report", 5

    def __init__(self, label: str, weight: int) -> None:
        self.label = label
        self.weight = weight
