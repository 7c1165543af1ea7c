"""The discrete model that the `fe` and `sfepy` solvers share: mesh, joint law, loads and results."""
