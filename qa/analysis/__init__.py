"""Statistics, figures and reports. Only the commands import this package."""
