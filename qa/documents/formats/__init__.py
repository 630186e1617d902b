"""One module a format, each of which turns a file into blocks of text."""
