"""The implementation of each distance-based `Embedding`. PCA, MNF and ICA are in `linear.py`."""

from __future__ import annotations

from ...parameters.choices import Embedding
from . import diffusion, isomap, kernel_pca, laplacian, lle, mds

EMBEDDINGS = {
    Embedding.KERNEL_PCA: kernel_pca.METHOD,
    Embedding.ISOMAP: isomap.METHOD,
    Embedding.MDS: mds.METHOD,
    Embedding.LAPLACIAN_EIGENMAPS: laplacian.METHOD,
    Embedding.LLE: lle.METHOD,
    Embedding.DIFFUSION_MAPS: diffusion.METHOD,
}
