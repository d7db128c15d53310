"""The one reader of finished files.

containers → parts → typed rows → layout → time, keys and signals → order
"""
