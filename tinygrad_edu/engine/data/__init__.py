"""Numbers and arrays as users bring them."""
