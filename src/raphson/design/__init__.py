"""Design matrices: as the user means them, and as the solvers work with them."""

from raphson.design.basis import Basis
from raphson.design.block import Block
from raphson.design.matrix import Coded, Dense, Design, Sparse

__all__ = ["Basis", "Block", "Coded", "Dense", "Design", "Sparse"]
