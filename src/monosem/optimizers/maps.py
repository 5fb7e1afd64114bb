"""Maps of a class's explanations: a UMAP of each field, and a PCA across fields."""

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.preprocessing import minmax_scale

from monosem.attribution.explanations import Explanations
from monosem.cohorts.study import Cohort
from monosem.optimizers.umap import umap_layouts
from monosem.settings import MapSettings
from monosem.stats import Key

FEWEST = 3  # two points lie on a line whatever they are: the fewest patients, or fields, to map
AXES = ["u1", "u2"]


def correct_scores(explained: Explanations, people: Cohort, key: Key, label: str) -> pd.DataFrame:
    """Patients against fields, for those of a class whom the classifier got right."""
    patients = pd.Index(explained.patients, name="patient")
    fields = pd.Index([field.name for field in people.fields], name="field")
    phi = explained.by_field(explained.scores[key])[:, 0].double().numpy()
    predicted = explained.predicted.numpy() == people.classes.index(label)
    return pd.DataFrame(phi, patients, fields)[predicted & (people.labels[patients] == label).array]


def umap_map(phi: pd.DataFrame, settings: MapSettings, seed: int) -> pd.DataFrame:
    """Each patient's place in each field's unit square, whose axes rise with the score.

    A field with one score for everybody has no layout.
    """
    varied = phi.loc[:, phi.max() > phi.min()].rename_axis(index="patient", columns="field")
    layout = varied.T.stack().rename("score").reset_index()
    u = umap_layouts(varied.to_numpy(), settings.neighbours, settings.epochs, seed)
    trend = np.einsum("nf,nfa->fa", varied - varied.mean(), u)
    layout[AXES] = np.where(trend < 0, -u, u).swapaxes(0, 1).reshape(-1, 2)
    # UMAP strings equal scores out in the order of the patients, which would look like a pattern.
    places = layout.groupby(["field", "score"])[AXES].transform("mean")
    low, high = (places.groupby(layout.field).transform(end) for end in ("min", "max"))
    layout[AXES] = (places - low) / (high - low).replace(0, 1)
    return layout


def pca_map(phi: pd.DataFrame, components: int) -> tuple[pd.DataFrame, float]:
    """Each field's first two components, and PC1's share of the leading components' variance.

    Only positive scores count, each patient's scaled by their largest. PC1 runs from 0 to 1 and
    rises with the mean score. PC2 is in the same unit, so that a line stays a line.
    """
    matrix, share = _fields_as_points(phi.to_numpy()), pc1_share(phi.to_numpy(), components)
    if np.isnan(share):
        return pd.DataFrame({"field": phi.columns, "pc1": np.nan, "pc2": np.nan}), share
    first, second = PCA(2, svd_solver="full").fit_transform(matrix).T
    first = first if first @ matrix.mean(axis=1) >= 0 else -first
    points = {"field": phi.columns, "pc1": minmax_scale(first), "pc2": second / np.ptp(first)}
    return pd.DataFrame(points), share


def pc1_share(phi: np.ndarray, components: int) -> float:
    """1 when the fields lie on a line. Undefined when they all coincide."""
    matrix = _fields_as_points(phi)
    if not np.ptp(matrix, axis=0).any():
        return np.nan
    variances = np.linalg.svd(matrix - matrix.mean(0), compute_uv=False)[:components] ** 2
    return float(variances[0] / variances.sum())


def _fields_as_points(phi: np.ndarray) -> np.ndarray:
    positive = phi.clip(min=0).T
    return positive / np.where(positive.any(0), positive.max(0), 1)


def straightness(layout: pd.DataFrame) -> dict[str, float]:
    """Means over the fields of (u₁ − u₂)², and of the variance that lies along one line."""
    fields = [part[AXES].to_numpy() for _, part in layout.groupby("field")]
    spreads = [np.linalg.eigvalsh(np.cov(u.T)) for u in fields]
    return {
        "off_diagonal": ((layout.u1 - layout.u2) ** 2).astype(float).mean(),
        "layout_linearity": pd.Series([s[-1] / s.sum() for s in spreads], dtype=float).mean(),
    }
