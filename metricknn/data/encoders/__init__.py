"""Encoders, which turn items into rows. An item is a text, or the path of an image.

`Encoder` is the value that a schema carries. `hub` finds and runs pretrained models, whose rows `cache` keeps.
PyTorch is imported only for an item that is not in the cache.
"""
