"""All that exists for speed alone. Each kernel is tested against the plain arithmetic that it replaces."""
