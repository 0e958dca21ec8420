"""The CPU back end: SIMD register tiles propose candidates, and float64 decides among them."""
