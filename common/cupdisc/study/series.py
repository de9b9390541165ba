"""Operations on pandas columns that stay fast with hundreds of thousands of rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd


def map_unique(values: pd.Series, function: Callable[[Any], Any]) -> pd.Series:
    """Return an object column of `function` of each value, called once per distinct value; missing ones give None."""
    codes, uniques = pd.factorize(values)
    results = np.fromiter([*map(function, uniques.tolist()), None], object)
    return pd.Series(results[codes], values.index, object)


def unify_spellings(values: pd.Series, normalize: Callable[[Any], Any]) -> pd.Series:
    """Replace each value by the first one that `normalize` maps to the same result."""
    first_spellings: dict[Any, Any] = {}
    return map_unique(values, lambda value: first_spellings.setdefault(normalize(value), value))


def compute_ranks(values: pd.Series, sort_key: Callable[[Any], Any]) -> np.ndarray:
    """Return each value's index among the distinct values sorted by `sort_key`. Missing values rank last."""
    codes, uniques = pd.factorize(values)
    keys = [sort_key(value) for value in uniques.tolist()]
    ranks = np.arange(len(keys) + 1)
    ranks[sorted(range(len(keys)), key=keys.__getitem__)] = np.arange(len(keys))
    return ranks[codes]


def compute_group_ids(frame: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """Return an integer for each distinct combination of `columns`, in which a missing value equals itself."""
    return frame.groupby(list(columns), dropna=False, sort=False).ngroup()


def get_common_values(values: pd.Series, group_ids: pd.Series) -> pd.Series:
    """Return, by group id, the value that all known `values` of a group share; missing if they differ."""
    groups = values.groupby(group_ids)
    return groups.first().where(groups.nunique() == 1)


def take_rows(frame: pd.DataFrame, row_indices: np.ndarray) -> pd.DataFrame:
    """Return the rows of `frame`, which has a default index, at `row_indices`; −1 gives a row of missing values."""
    return frame.reindex(row_indices).reset_index(drop=True)
