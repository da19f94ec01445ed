"""What a network's file holds. A single neuron that was solved as a GLM is saved as one."""

from __future__ import annotations

import math
import os
from typing import Any

import numpy as np

from raphson.models.fields import (
    family_field,
    read_family,
    read_offsets,
    read_result,
    read_spec,
    result_fields,
    spec_fields,
)
from raphson.models.files import check, checked_array, checked_fields, spelled, write_model
from raphson.networks.fit import NetworkFit
from raphson.networks.layers import ACTIVATIONS, Layer
from raphson.networks.predictor import Network, NetworkPredictor

_PLAIN = {"response": str, "status": ("converged", "not_converged"), "nobs": int, "l2": float}


def save(fit: NetworkFit, path: str | os.PathLike[str]) -> None:
    if fit.glm is not None:
        return fit.glm.save(path)
    network = fit.network
    model = {
        "kind": "mlp",
        "family": family_field(fit.family),
        **spec_fields(fit.predictor.spec),
        **{name: spelled(getattr(fit, name)) for name in ("deviance", "held_out_deviance")},
        **{name: getattr(fit, name) for name in (*_PLAIN, "classes", "notes")},
        **{name: spelled(getattr(network, name)) for name in ("activation", "centre", "knee")},
        "offsets": dict(fit.predictor.offsets),
        "layers": [{"weights": spelled(w), "bias": spelled(b)} for w, b in network.layers],
        "convergence": result_fields(fit.convergence),
    }
    write_model(model, path)


def _network(saved: dict[str, Any], inputs: int, outputs: int) -> Network:
    centre, knee = (checked_array(saved, name, (inputs,)) for name in ("centre", "knee"))
    layers = []
    for layer in saved["layers"]:
        shape = inputs, len(layer["bias"])
        weights = checked_array(layer, "weights", shape) if inputs else np.empty(shape)
        layers.append(Layer(weights, checked_array(layer, "bias", shape[1:])))
        check(inputs := shape[1], "layers")
    activation = checked_fields(saved, {"activation": tuple(ACTIVATIONS)})["activation"]
    network = Network(tuple(layers), activation, centre, knee)
    check(layers and inputs == outputs and np.isfinite(network.flat).all(), "layers")
    check(np.isfinite([centre, knee]).all() and (knee >= 0).all(), "knee")
    return network


def restore(saved: dict[str, Any]) -> NetworkFit:
    (family, classes), (spec, width) = read_family(saved), read_spec(saved)
    outputs, offsets = math.prod(family.shape), read_offsets(saved["offsets"])
    check(not (offsets and family.shape), "offsets")
    network, held = _network(saved, width - spec.intercept, outputs), saved["held_out_deviance"]
    return NetworkFit(
        predictor=NetworkPredictor.of(spec, family, classes, offsets, network),
        deviance=float(saved["deviance"]),
        held_out_deviance=None if held is None else float(held),
        notes=tuple(checked_fields(saved, {"notes": [str]})["notes"]),
        convergence=read_result(saved["convergence"], network.flat),
        **checked_fields(saved, _PLAIN),
    )
