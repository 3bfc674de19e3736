"""Opening a job's spectral library, and converting it to the bands and units of its scene."""

from __future__ import annotations

from ..engine.scene import Scene
from ..fitting.context import FitContext
from ..fitting.library import LibrarySpectra, align_library_bands, scale_library_to_scene
from ..io.libraries.library import read_library
from ..runtime.feedback import Phase
from .inputs import create_fit_context
from .job import Job


def create_context_with_library(job: Job, scene: Scene) -> tuple[FitContext, LibrarySpectra | None]:
    """Return a fit context on the bands that LIBRARY covers, and the library in its scaling.

    Without LIBRARY, return the context of `create_fit_context` and None.
    """
    if job.request.library is None:
        return create_fit_context(job, scene), None
    runtime = job.runtime.start_phase(Phase.OPENING_INPUTS, "library")
    library, files = runtime.call(read_library, job.request.library)
    job.register_input_files(files)
    scene, spectra = align_library_bands(library, scene, runtime)
    context = create_fit_context(job, scene)
    return context, scale_library_to_scene(context, spectra)
