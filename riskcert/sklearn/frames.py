"""Dicts as the data frame that an estimator was fitted on: its columns, in its order and types."""

from collections.abc import Collection
from importlib.util import find_spec
from typing import Any

import narwhals as nw
import numpy as np


def fitted_columns(estimator: Any) -> list[Any]:
    """The names of the columns that it was fitted on; none if it was fitted on a matrix."""
    names = np.asarray(getattr(estimator, "feature_names_in_", ())).tolist()
    # Older LightGBM makes names up.
    return [] if names == [f"Column_{at}" for at in range(len(names))] else names


def features_for(columns: list[Any], features: Collection[Any]) -> list[Any]:
    """The feature that goes in each column. LightGBM has put an underscore for each space."""
    spelt = {str(name).replace(" ", "_"): name for name in features}
    spelt |= {name: name for name in features}
    for column in columns:
        if column not in spelt:
            raise ValueError(
                f"The model was fitted on a column {column!r}, and the row has no such feature; it "
                f"has {list(features)[:12]}."
            )
    return [spelt[column] for column in columns]


def _categorical(estimator: Any, frame: Any) -> list[Any]:
    """The columns that a boosted model wants as categories, which it then codes as in training."""
    booster: Any = getattr(estimator, "booster_", None)
    if getattr(booster, "pandas_categorical", None):  # LightGBM
        # A copied or loaded model has them under the second name.
        places = booster.params.get("categorical_column") or booster.params.get(
            "categorical_feature", ()
        )
        text = frame.select_dtypes(exclude=["number", "bool"]).dropna(axis=1, how="all")
        return [name for at, name in enumerate(frame) if at in places or name in text]
    if getattr(estimator, "enable_categorical", False):  # XGBoost, which recodes from 3.1 on
        booster = estimator.get_booster()
        kinds = booster.feature_types if hasattr(booster, "get_categories") else ()
        return [name for name, kind in zip(frame, kinds, strict=False) if kind == "c"]
    return []


def as_frame(estimator: Any, rows: list[dict[Any, Any]], features: list[Any]) -> Any:
    """These features of the rows: in pandas' frame, which models know best, or else in Arrow's."""
    columns = {name: [row.get(name) for row in rows] for name in features}
    if not find_spec("pandas"):
        return nw.from_dict(columns, backend="pyarrow").to_native()
    frame = nw.from_dict(columns, backend="pandas").to_native()
    # A column with nothing but missing values would be one of objects, which boosters refuse.
    types = {name: "float" for name, cells in columns.items() if cells.count(None) == len(rows)}
    types |= dict.fromkeys(_categorical(estimator, frame), "category")
    return frame.astype(types) if types else frame
