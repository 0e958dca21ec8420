"""A module for each kind of record, which names it in ``view_name``.

A view defines three functions of the record: ``verdict`` gives its sentences, ``sections`` its tables and charts,
and ``record`` the figures for its JSON, where arrays and named tuples may stay as they are. The terminal, the notebook,
the page and the plot are all made from these.

The first section opens with the one table that supports the verdict. Mark timings, secondary scores and long lists as
a `Table`'s ``detail``: a page folds them, and a terminal prints them only on request. Sentences are always shown.
"""
