from metricknn.data.readers.links import read_constraints as read_constraints
