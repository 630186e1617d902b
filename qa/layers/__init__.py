"""Keras layers, one idea a file.

Shapes use the papers' letters: B examples, T passage tokens, J question tokens, d units.
U is the number of distinct words in a batch. Masks are boolean, and true at real tokens.
"""
