"""Sources in a heterogeneous aquifer, fitted together with the flow field. See Chapter 19.

`find_sources` calls `estimate` when no uniform model fits. From the bottom up:

1. `stream_function` expands the flow in sine modes, whose prior follows from that of ln K.
2. `transport` solves the advection-dispersion equation on a `grid`, by the compiled `stencils`,
   and `adjoint` differentiates the solution with respect to every mode at once.
3. `posterior` defines the parameters, the priors and the likelihood, and `fit` maximises it.
4. `selection` compares source counts and kinds of release, from the initial vectors of `starts`.
5. `intervals`, `resolution`, `checks` and `forecast` describe the selected fit.
6. `plume` represents it in the units of the readings.
"""
