"""One function per command; the package exports them."""
