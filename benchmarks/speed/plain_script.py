"""What a researcher would write in place of `run radiomics_logistic`: the same 46 fits in each of five folds."""

import argparse

import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

INVERSE_PENALTIES = [0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="a CSV file with the column `mvi`, and columns whose titles contain `feature`")
    table = pd.read_csv(parser.parse_args().table)
    features = table.filter(like="feature").to_numpy()

    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(LogisticRegression(max_iter=5000), {"C": INVERSE_PENALTIES}, scoring="neg_log_loss", cv=folds)
    model = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), search)
    aucs = cross_val_score(model, features, table["mvi"], cv=folds, scoring="roc_auc")
    print(aucs.mean())


if __name__ == "__main__":
    main()
