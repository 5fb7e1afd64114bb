"""From scores at the chosen layer to one score a token."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping

import torch
from jaxtyping import Float
from torch import Tensor

from monosem.attribution.patient import Patient
from monosem.attribution.site import Site, Units
from monosem.core.seeds import seed_globally
from monosem.errors import UserError
from monosem.sae.model import SparseAutoencoder
from monosem.stats import Key

LAYER_ROUTES = ("position", "pullback", "sae")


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
