"""Log the bounds to an MLflow store. Needs `pip install ".[mlflow]"`."""

import mlflow
from river import datasets, tree

import riskcert

mlflow.set_tracking_uri("sqlite:///mlflow.db")
with mlflow.start_run() as run:
    riskcert.evaluate(datasets.Phishing(), tree.HoeffdingTreeClassifier(), log=run)
print(mlflow.get_run(run.info.run_id).data.metrics)
