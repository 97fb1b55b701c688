"""The functions of `scipy.special` that make tables."""

from scipy import special

from lantern.compiler.library.tables import declare_tables

declare_tables(special.bernoulli, special.roots_hermite, special.roots_hermitenorm)
declare_tables(special.roots_laguerre, special.roots_legendre)
