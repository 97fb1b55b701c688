"""The nodes and weights of Gauss's rules in `np.polynomial`."""

from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre

from lantern.compiler.library.tables import declare_tables

declare_tables(chebyshev.chebgauss, hermite.hermgauss, hermite_e.hermegauss, laguerre.laggauss, legendre.leggauss)
