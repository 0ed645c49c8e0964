"""Time every feature, with its peak memory. It needs no data, and runs on Linux."""

import argparse

from common import compile_kernels
from drawing import drawing
from interfaces import classifiers, queries, training
from loss import loss
from rates import rates
from scaling import memmap, starting, sweeps, wide
from structure import structure

PARTS = (queries, training, structure, classifiers, rates, sweeps, wide, memmap)
PARTS += (loss, drawing, starting)


def main():
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"by default all: {', '.join(parts)}")
    chosen = [parts[name] for name in parser.parse_args().parts] or PARTS
    compile_kernels()
    for part in chosen:
        print(f"\n## {part.__name__}: {part.__doc__}\n")
        part()


if __name__ == "__main__":
    main()
