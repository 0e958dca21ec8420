"""What the plain kernels use of `metricknn.search.cuda.instructions`, in Python."""

from numpy import float32, float64, int32, int64, uint32, uint64  # noqa: F401

strides = range
finish_copies = shared_address = start_copy = None


def load(array, index, count):
    assert index % min(count, 16 // array.itemsize) == 0, "a card needs this load to be aligned"
    return tuple(array[index + offset] for offset in range(count))


def store(array, index, values):
    assert index % min(len(values), 16 // array.itemsize) == 0, "a card needs this store to be aligned"
    for offset, value in enumerate(values):
        array[index + offset] = value


def from_on(array, index):
    return array[index:]


def each(function, tuples, *common):
    return tuple(function(*items, *common) for items in zip(*tuples, strict=False))


def count_bits(word):
    return (int(word) & 0xFFFFFFFF).bit_count()


def highest_bit(word):
    return (int(word) & 0xFFFFFFFF).bit_length() - 1


def gap_above(word, low):
    return (int(word) - int(low)) & 0xFFFFFFFF


def shifted_down(word, bits):
    return word >> int(bits)
