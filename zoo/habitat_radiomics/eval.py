"""Validate weights on an external cohort: python eval.py [BUNDLE] --benchmark FILE --out DIR"""

from harness.cli.scripts import evaluate

if __name__ == "__main__":
    evaluate(__file__)
