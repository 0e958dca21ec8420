"""Tables and charts as plain records, and the notebook display of anything made of them.

This layer knows nothing of k-NN. Results describe themselves with it; the terminal and the report then render it.
"""
