"""Diagnose each public table with default options, and print the report.

python benchmarks/real_tables.py [WORD ...] [--model boosting] [--without-leaks]
"""

import argparse

from tables import TABLES, get_leaky_columns, load_table

import whyfit

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="tables whose names contain one of these")
    parser.add_argument("--model", default="boosting")
    parser.add_argument("--without-leaks", action="store_true")
    arguments = parser.parse_args()
    for name in (name for name in TABLES if any(word in name for word in arguments.words)):
        X, y, task = load_table(name, get_leaky_columns(name) if arguments.without_leaks else ())
        result = whyfit.diagnose(whyfit.preset(arguments.model, task), X, y)
        print(f"== {name}, {result.run.seconds:.1f} s\n{result}\n", flush=True)
