"""What a researcher would write in place of `run radiomics_logistic`: the same 46 fits in each of five folds."""

import sys

import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

PENALTIES = [0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0]

if __name__ == "__main__":
    table, folds = pd.read_csv(sys.argv[1]), StratifiedKFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(LogisticRegression(max_iter=5000), {"C": PENALTIES}, scoring="neg_log_loss", cv=folds)
    model = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), search)
    print(
        cross_val_score(model, table.filter(like="feature").to_numpy(), table.mvi, cv=folds, scoring="roc_auc").mean()
    )
