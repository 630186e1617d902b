"""The errors that users can act on."""


class InputError(ValueError):
    """A file, setting or text that cannot be used. The message names the place and the cause."""


class DamagedFileError(InputError):
    """A file of ours that no longer holds what was written to it."""
