"""From files to searchable passages. Nothing here knows of models."""
