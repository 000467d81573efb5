"""The models that `find_sources` chooses among, given what the user knows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

from helpers.inference.parameters import Parameter, validate_known
from helpers.plumes.field.variants import TILT, Leaching, Tilted
from helpers.plumes.physics.ctrw import CTRW
from helpers.plumes.physics.model import RELEASES, Model, X, validate_kind
from helpers.plumes.physics.propagators import FBM, Normal, Propagator


def validate_known_values(
    known: Mapping[str, float] | None, propagators: Sequence[Propagator], max_count: int
) -> dict[str, float]:
    """Return `known` as floats, or raise an error that names the invalid entry."""
    parameters: dict[str, Parameter] = {"tilt": TILT}
    for propagator in propagators:
        parameters |= Model(propagator, decays=True).medium_parameters
    names = [str(name) for name in known] if isinstance(known, Mapping) else []
    fixed_count = max(sum(name.startswith(axis) for name in names) for axis in ("x_", "y_"))
    coordinates = {f"{axis}_{n + 1}": X for n in range(max(fixed_count, 1)) for axis in "xy"}
    values = validate_known(known, parameters | coordinates)
    if fixed_count > max_count:
        raise ValueError(f"`known` fixes {fixed_count} sources, but `max_count` is {max_count}.")
    if fixed_count and (missing := sorted(coordinates.keys() - values.keys())):
        raise ValueError(f"`known` needs both x_n and y_n of a source, and lacks {missing}.")
    if values.get("alpha") in (0, 2):
        raise ValueError(f"`alpha` must be above 0 and below 2, not {values['alpha']}.")
    return values


def split_known(known: Mapping[str, float]) -> tuple[dict[str, float], list[tuple[float, float]]]:
    """Return the known values of the physics by name, and the (x, y) of each fixed source."""
    physics = {name: value for name, value in known.items() if name[:2] not in ("x_", "y_")}
    numbers = range(1, (len(known) - len(physics)) // 2 + 1)
    return physics, [(known[f"x_{n}"], known[f"y_{n}"]) for n in numbers]


def _filter_propagators(
    propagators: Sequence[Propagator], known: Mapping[str, float]
) -> list[Propagator]:
    """Return the propagators that are compatible with a known speed or exponent."""

    def is_compatible(propagator: Propagator) -> bool:
        parameters = {parameter.name: parameter for parameter in propagator.parameters}
        if "speed" in known and parameters["speed"].per_time != 1 and len(propagators) > 1:
            return False  # its speed is not a length per time, as a measured speed is
        if "alpha" not in known:
            return True
        low, high = parameters["alpha"].bounds
        alpha = propagator.held.get("alpha", known["alpha"])
        return alpha == known["alpha"] and (low <= alpha <= high or type(propagator) is FBM)

    compatible = list(filter(is_compatible, propagators))
    if Normal() in compatible and "alpha" in known:  # fBm with alpha = 1 is the same model
        return [propagator for propagator in compatible if propagator != FBM()]
    return compatible


def list_candidate_models(
    propagators: Sequence[Propagator], kind: str | None, known: Mapping[str, float]
) -> list[Model]:
    """Return every model that agrees with `kind` and `known`, the simplest first."""
    has_release_time = "release_time" in known
    choices = product(
        _filter_propagators(propagators, known),
        RELEASES if kind is None else [validate_kind(kind)],
        [False] if has_release_time else [False, True],  # staggered
        [known["decay"] > 0] if "decay" in known else [False, True],  # decays
    )
    # A steady plume has no release time, and a CTRW has no steady state.
    models = [
        model
        for model in (Model(*choice) for choice in choices)
        if not model.release.is_steady
        or not (has_release_time or model.staggered or isinstance(model.propagator, CTRW))
    ]
    # A CTRW or a rectangle is already an integral, which a variant would make too expensive.
    # A tilted steady plume is fitted as a running leak that began long ago.
    simple = [m for m in models if not isinstance(m.propagator, CTRW) and m.kind != "rectangle"]
    tilted = [replace(m, propagator=Tilted(m.propagator)) for m in simple if m.kind != "steady"]
    spills = [model for model in simple if model.kind == "point" and kind is None]
    models += [replace(model, propagator=Leaching(model.propagator)) for model in spills]
    if "tilt" not in known:
        models += tilted
    elif known["tilt"]:
        models = tilted
    if not models:
        raise ValueError(
            f"No model agrees with kind={kind!r} and the known values {dict(known)}. A steady "
            "plume has no `release_time` and cannot be a CTRW, and a known `alpha`, `speed` or "
            "`tilt` must suit one of the `propagators`."
        )
    return models
