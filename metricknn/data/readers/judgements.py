from metricknn.data.readers.links import read_judgements as read_judgements
