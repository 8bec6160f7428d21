"""Voxels and regions of 3D images.

nilearn's maskers define these spaces. Their ``transform`` is slow and turns NaN into 0, so images on the
masker's grid are inflated and gathered directly. nilearn is imported on first use, to spare other inputs.
"""
