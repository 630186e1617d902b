"""This package beside its peers. Run `make bench`."""
