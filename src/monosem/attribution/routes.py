"""From scores at the chosen layer to one score a token."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import torch
from jaxtyping import Float
from torch import Tensor

from monosem.attribution.explanations import Key
from monosem.attribution.methods import Method
from monosem.attribution.patient import Patient
from monosem.errors import UserError
from monosem.sae.model import SparseAutoencoder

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


def token_scores(
    patient: Patient,
    sae: SparseAutoencoder | None,
    methods: Mapping[str, Method],
    routes: Collection[str],
) -> tuple[dict[Key, Float[Tensor, "points content"]], Float[Tensor, "points classes"]]:
    """Every method's scores by every route, and the logits, for a patient and their neighbours."""
    known = [route for route in LAYER_ROUTES if sae or route != "sae"]
    if unknown := set(routes) - set(known):
        raise UserError(f"Unknown route {min(unknown)!r}. Choose from {', '.join(known)}.")
    scores: dict[Key, list[Tensor]] = defaultdict(list)
    logits: list[Tensor] = []
    content = patient.content
    start_features = patient.features(patient.start_states, sae) if sae else None
    for x in patient.points.split(patient.per_pass):
        x = x.detach().requires_grad_()
        h = patient.trunk(x)
        logits.extend(patient.logits(h.detach()))
        target = int(logits[0].argmax())
        directions: dict[Key, list[Tensor]] = defaultdict(list)
        for point, state in zip(x.detach(), h.detach(), strict=True):
            line = patient.line(point, state)
            for route in routes:
                if sae and start_features is not None and route == "sae":
                    site = patient.feature_site(state, line, target, sae, start_features)
                else:
                    site = patient.unit_site(state, line, target, by_token=route == "position")
                for name, method in methods.items():
                    phi = _checked(name, method(site), site.value)
                    if route == "position":
                        scores[name, route].append(unit_sums(phi))
                    elif sae and route == "sae":
                        phi = to_hidden(sae, state[content], phi, patient.settings.sae_map)
                        directions[name, route].append(phi)
                    else:
                        directions[name, route].append(phi)
        pulled = {("input_gradient", "input"): (h, patient.gradient(h, target))}
        pulled |= {key: (h[:, content], torch.stack(rows)) for key, rows in directions.items()}
        for key, (states, direction) in pulled.items():
            scores[key].extend(pull_back(states, x, direction, patient.starts[:1])[:, content])
    return {key: torch.stack(rows).cpu() for key, rows in scores.items()}, torch.stack(logits).cpu()


def _checked(name: str, phi: Tensor, value: Tensor) -> Float[Tensor, "tokens units"]:
    if phi.shape != value.shape:
        raise UserError(
            f"The method {name!r} returned shape {tuple(phi.shape)}. It must return one score "
            f"for each entry of site.value, which has shape {tuple(value.shape)}."
        )
    return phi.detach()[0].to(value.dtype)
