"""Train this entry: python train.py --benchmark FILE --out DIR"""

from harness.cli.scripts import train

if __name__ == "__main__":
    train(__file__)
