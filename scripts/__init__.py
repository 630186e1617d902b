"""Scripts that make the bundled vectors and the published results."""
