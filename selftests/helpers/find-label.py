#!/usr/bin/python3
"""usage: find-label.py FILE LABEL...

Prints each form in which FILE holds one of the labels, or `nothing`. A name holds each of its labels
whole, as text and on the wire alike, so where there is no label there is no name.
"""

import sys


def key_form(label):
    """As in the name tree: see prover/statements/src/names/key.rs."""
    return bytes(byte ^ ord("B") for byte in reversed(label.lower()))


def unaligned(pattern):
    """The whole bytes that the pattern fills at each odd offset in a stream of packed bits."""
    for offset in range(1, 8):
        shifted = int.from_bytes(pattern, "little") << offset
        yield shifted.to_bytes(len(pattern) + 1, "little")[1:-1]


def forms(data, labels):
    folded = data.lower()
    for label in labels:
        if label.lower() in folded:
            yield "text"
        if key_form(label) in data:
            yield "key"
        patterns = {label, label.lower(), key_form(label)}
        if any(shifted in data for pattern in patterns for shifted in unaligned(pattern)):
            yield "unaligned"


with open(sys.argv[1], "rb") as file:
    found = set(forms(file.read(), [label.encode() for label in sys.argv[2:]]))
print(" ".join(sorted(found)) or "nothing")
