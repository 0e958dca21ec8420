"""A module for each kind of record, which names it in ``view_name``.

A view defines three functions of the record: ``verdict`` gives its sentences, ``sections`` its tables and charts,
and ``record`` its JSON. The terminal, the notebook, the page and the plot are all made from these.
"""
