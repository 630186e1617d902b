"""From a stored model and text to answers."""
