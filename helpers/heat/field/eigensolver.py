"""Eigendecompositions of batches of matrices that nearly commute, with few calls to LAPACK."""

from dataclasses import dataclass

import numpy as np

from helpers.arrays import Array

MAX_ROUNDING_ROTATION = 1e-9  # eigenvectors that would change less than this count as exact
MAX_LINEAR_ROTATION = 1e-3  # also about the relative error of a first-order change this large


def _compute_rotations(matrices: np.ndarray, eigenvalues: np.ndarray) -> np.ndarray:
    """Return the eigenvectors' first-order changes when `matrices` are added in their basis."""
    gaps = eigenvalues - eigenvalues[:, None]
    gaps.flat[:: len(gaps) + 1] = np.inf
    return matrices / (gaps + 1e-16 * abs(eigenvalues[0]))  # finite for equal eigenvalues


@dataclass
class Eigensolver:
    """The latest eigenvectors and their inverse.

    A change in the diffusivity or the loss alone leaves them as they are. A finite-difference step
    in any parameter changes them so little that first-order perturbation theory suffices.
    """

    eigenvectors: np.ndarray
    inverse: np.ndarray

    def diagonalize_batch(self, matrices: Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each matrix's eigenvalues, eigenvectors, and the inverse of the latter."""
        modal = self.inverse @ matrices[0] @ self.eigenvectors
        eigenvalues = modal.diagonal()
        if np.abs(_compute_rotations(modal, eigenvalues)).max() > MAX_ROUNDING_ROTATION:
            eigenvalues, self.eigenvectors = np.linalg.eig(matrices[0])
            if not eigenvalues.imag.any():  # real arithmetic is several times as fast
                eigenvalues, self.eigenvectors = eigenvalues.real, self.eigenvectors.real.copy()
            self.inverse = np.linalg.inv(self.eigenvectors)
        if len(matrices) == 1:
            return eigenvalues[None], self.eigenvectors[None], self.inverse[None]
        changes = self.inverse @ (matrices - matrices[0]) @ self.eigenvectors
        if (
            np.abs(rotations := _compute_rotations(changes, eigenvalues)).max()
            > MAX_LINEAR_ROTATION
        ):
            eigenvalues, eigenvectors = np.linalg.eig(matrices)
            return eigenvalues, eigenvectors, np.linalg.inv(eigenvectors)
        eigenvectors = self.eigenvectors + self.eigenvectors @ rotations
        inverses = self.inverse - (rotations - rotations @ rotations) @ self.inverse
        return eigenvalues + changes.diagonal(0, 1, 2), eigenvectors, inverses
