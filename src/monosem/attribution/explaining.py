"""Explanations of a group of people by some methods and routes, and what those cost."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from monosem.attribution.explanations import Explanations, concatenated
from monosem.attribution.patient import Patient, Reference, each_patient
from monosem.attribution.site import Site, Units
from monosem.classifier.model import Classifier
from monosem.cohorts.study import Cohort
from monosem.core.seeds import derive, seed_globally
from monosem.errors import UserError
from monosem.sae.model import SparseAutoencoder
from monosem.settings import AttributionSettings
from monosem.stats import Key

SHARED = ["record", "reference", "baselines"]  # the passes that methods share
Methods = Mapping[str | Key, Callable[..., Tensor]]
LAYER_ROUTES = ("position", "pullback", "sae")


@dataclass(frozen=True)
class Method:
    """A way to explain, with what later chapters need to know of it. A bare function is a reader's.

    Under a name, it takes a `Site` and goes by every route. Under a name and a route, it takes the
    `Patient`, and scores each token or each field, at the record and perhaps at its neighbours.
    """

    score: Any = None  # None for a method whose scores are made elsewhere
    whose: Literal["paper", "monosem", "rival", "control", "reader"] = "reader"
    signed: bool = True  # whether a score tells support from opposition
    by_unit: bool = False  # whether it scores a note's words or sentences, and not its tokens

    def __call__(self, given: Site | Patient) -> Tensor:
        return self.score(given)


def random_control(patient: Patient) -> Float[Tensor, "points content"]:
    """Noise on the values, drawn afresh at each point, and in each group that the person is in."""
    draws = torch.Generator().manual_seed(derive(derive(patient.seed, patient.group), "random"))
    is_value = patient.tokens.is_value[0, patient.content].cpu()
    return torch.randn(len(patient.points), len(is_value), generator=draws) * is_value


def constant_control(patient: Patient) -> Float[Tensor, "points content"]:
    """The first field, for everybody."""
    first = (patient.field == patient.field[0]).float()
    return (first / first.sum()).repeat(len(patient.points), 1)


def explain(
    people: Cohort,
    methods: Methods,
    classifier: Classifier,
    sae: SparseAutoencoder | None,
    reference: Reference,
    attribution: AttributionSettings,
    seed: int,
    routes: Collection[str] = ("position",),
    group: str = "",
) -> Explanations:
    """Every method's scores by every route, for each person and their neighbours."""
    patients = each_patient(people, classifier, reference, attribution, seed, sae, group)
    pairs = zip(people.labels.index, patients, strict=True)
    return concatenated([_explained(person, own, methods, routes) for person, own in pairs])


def _explained(
    person: str, patient: Patient, methods: Methods, routes: Collection[str]
) -> Explanations:
    found, tokens = _scores(patient, methods, routes), patient.tokens
    x = patient.points[:, patient.content].flatten(1).cpu()
    alone = Explanations(
        patients=(person,),
        field=tokens.field[:, patient.content].cpu(),
        is_value=tokens.is_value[:, patient.content].cpu(),
        end=tokens.end[:, patient.content].cpu(),
        logits=patient.logits(patient.states).cpu()[None],
        start_logits=patient.logits(torch.cat([*map(patient.start, SHARED[1:])])).cpu()[None],
        distance=((x[1:] - x[0]).norm(dim=1) / x[0].norm())[None],
        scores={},
        has_notes=bool(patient.record and patient.record.has_notes),
    )
    by_unit = [key for key in found if getattr(methods.get(key), "by_unit", False)]
    return alone.with_scores({key: phi.detach().cpu()[None] for key, phi in found.items()}, by_unit)


def _scores(patient: Patient, methods: Methods, routes: Collection[str]) -> dict[Key, Tensor]:
    on_sites = {name: method for name, method in methods.items() if isinstance(name, str)}
    found = token_scores(patient, on_sites, routes) if on_sites else {}
    for key, method in methods.items():
        if not isinstance(key, str):
            seed_globally(patient.seed)
            found[key] = method(patient)
    return found


def to_hidden(sae: SparseAutoencoder, h: Tensor, psi: Tensor, sae_map: str) -> Tensor:
    """Feature scores ψ as a direction at each token: Wψ (Eq. 39), or (∂a/∂h)ᵀψ (Eq. 38)."""
    if sae_map == "decoder":
        return psi @ sae.decoder
    h = h.detach().requires_grad_()
    return torch.autograd.grad(sae.encode(h), h, psi)[0]


def unit_sums(phi: Float[Tensor, "tokens units"]) -> Float[Tensor, " tokens"]:
    """Each token's sum over the units. If they all cancel, what is left is round-off, and is 0."""
    sums = phi.sum(-1)
    return sums.masked_fill(sums.norm() < 1e-4 * phi.abs().sum(-1).norm(), 0)


def pull_back(h: Tensor, x: Tensor, direction: Tensor, reference: Tensor) -> Tensor:
    """Eq. 40, then one score a token: ⟨((∂h/∂x)ᵀ φ)_t, x_t − x̄_t⟩.

    A plain sum over the embedding would cancel, because LayerNorm ignores a shift of all units.
    """
    (gradient,) = torch.autograd.grad(h, x, direction, retain_graph=True)
    return (gradient * (x.detach() - reference)).sum(-1)


def input_gradient(patient: Patient) -> Float[Tensor, "points content"]:
    """⟨∇_t f, x_t − x̄_t⟩: the way back alone, with no method before it."""
    parts = (
        pull_back(h, x, patient.gradient(h, patient.target), patient.starts[:1])
        for x, h in patient.graphs()
    )
    return torch.cat(list(parts))[:, patient.content]


def token_scores(
    patient: Patient, methods: Mapping[str, Callable[[Site], Units]], routes: Collection[str]
) -> dict[Key, Float[Tensor, "points content"]]:
    """Every method's scores by every route, for a patient and their neighbours."""
    sae, content = patient.sae, patient.content
    known = [route for route in LAYER_ROUTES if sae or route != "sae"]
    if unknown := set(routes) - set(known):
        raise UserError(f"Unknown route {min(unknown)!r}. Choose from {', '.join(known)}.")
    scores: dict[Key, list[Tensor]] = {(name, route): [] for route in routes for name in methods}
    for x, h in patient.graphs():
        directions: dict[Key, list[Tensor]] = defaultdict(list)
        for point, state in zip(x.detach(), h.detach(), strict=True):
            line = patient.line(point, state)
            for route in routes:
                site = patient.site(state, line, patient.target, route)
                for name, method in methods.items():
                    seed_globally(patient.seed)  # neighbours get the patient's draws
                    phi = _checked(name, method(site), site.value)
                    if route == "position":
                        scores[name, route].append(unit_sums(phi))
                        continue
                    if sae and route == "sae":
                        phi = to_hidden(sae, state[content], phi, patient.settings.sae_map)
                    directions[name, route].append(phi)
        for key, rows in directions.items():
            pulled = pull_back(h[:, content], x, torch.stack(rows), patient.starts[:1])
            scores[key].extend(pulled[:, content])
    return {key: torch.stack(rows).cpu() for key, rows in scores.items()}


def _checked(name: str, phi: Tensor, value: Tensor) -> Float[Tensor, "tokens units"]:
    if phi.shape != value.shape:
        raise UserError(
            f"The method {name!r} returned shape {tuple(phi.shape)}. It must return one score "
            f"for each entry of site.value, which has shape {tuple(value.shape)}."
        )
    return phi.detach()[0].to(value.dtype)


def catalogue(methods: Mapping[Key, Any]) -> pd.DataFrame:
    """Whose each method is, and whether it has a sign."""
    values = (m if isinstance(m, Method) else Method(m) for m in methods.values())
    rows = [(*key, m.whose, m.signed) for key, m in zip(methods, values, strict=True)]
    return pd.DataFrame(rows, columns=["method", "route", "whose", "signed"])


def count_passes(
    people: Cohort,
    methods: Methods,
    classifier: Classifier,
    sae: SparseAutoencoder | None,
    reference: Reference,
    attribution: AttributionSettings,
    routes: Collection[str] = ("position",),
) -> pd.DataFrame:
    """The catalogue, with the passes of the trunk that each method alone makes for one patient."""
    first = people.select(people.labels.index[:1])
    (patient,) = each_patient(first, classifier, reference, attribution.alone(), 0, sae)
    each, counts = {}, []
    for name, method in methods.items():
        for key in [(name, route) for route in routes] if isinstance(name, str) else [name]:
            _scores(fresh := replace(patient), {name: method}, [key[1]])
            each[key] = method
            counts.append([fresh.passes[kind] for kind in [*SHARED, "own"]])
    counted = pd.DataFrame(counts, columns=[*SHARED, "own"])
    return catalogue(each).join(counted).assign(passes=counted.sum(axis=1))


def joint_passes(counted: pd.DataFrame, methods: Collection[str]) -> pd.Series:
    """By each route, what several of the counted methods cost together."""
    own = counted[counted.method.isin(methods)].groupby("route")
    return own[SHARED].max().sum(axis=1) + own.own.sum()
