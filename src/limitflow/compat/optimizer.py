"""`pyhf.set_backend("numpy", limitflow.pyhf_optimizer())`."""

import logging
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyhf
from scipy.optimize import OptimizeResult

from limitflow.compat.compiled_pdf import CompiledPdf, InexactError, compile_pdf, fingerprint
from limitflow.engine import PRECISE, Box, Covariance, Minima, Model, minimise
from limitflow.engine.kernels.compiled import load_kernels
from limitflow.foundation.arrays import Floats
from limitflow.foundation.options import public

_RETURNS = ("return_fitted_val", "return_result_obj", "return_uncertainties", "return_correlations")
_MINUIT_ONLY = ("errordef", "steps", "strategy")
_TUNING = ("do_grad", "do_stitch", "maxiter", "method", "solver_options", "tolerance", "verbose")


@public
def pyhf_optimizer(*, fallback: Any = None) -> "EngineOptimizer":
    """Return an optimiser that makes pyhf fit with the engine, which needs no tuning.

    Parameters
    ----------
    fallback
        The pyhf optimiser for a model that the engine cannot express exactly. By default that is SciPy's,
        or Minuit where errors are asked for.

    Examples
    --------
    >>> import pyhf
    >>> pyhf.set_backend("numpy", pyhf_optimizer())
    >>> pyhf.optimizer.name
    'limitflow'
    >>> pyhf.set_backend("numpy", "scipy")
    """
    load_kernels()
    return EngineOptimizer(fallback)


class EngineOptimizer:
    """Has the `minimize` of pyhf's optimisers. Each model is compiled once, and forgotten with the model."""

    name = "limitflow"

    def __init__(self, fallback: Any) -> None:
        self._fallback = fallback
        self._compiled_pdfs: WeakKeyDictionary[Any, tuple[tuple[Any, ...], CompiledPdf | None]] = (
            WeakKeyDictionary()
        )
        self._said: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return EngineOptimizer, (self._fallback,)

    def minimize(
        self,
        objective: Callable[..., Any],
        data: Any,
        pdf: Any,
        init_pars: Sequence[float],
        par_bounds: Sequence[Sequence[float | None]],
        fixed_vals: Sequence[tuple[int, float]] | None = None,
        **options: Any,
    ) -> Any:
        """Return the parameters, then any of correlations, minimum and result object that is asked for."""
        arguments = data, pdf, init_pars, par_bounds, fixed_vals
        if (compiled := self._compiled(objective, pdf)) is not None:
            model, box, best = self._fitted(compiled, *arguments, options)
            if compiled.has_same_value(pdf, model, best.parameters[0]):
                return _returned(best, model, box, options)
            self._notice("its likelihood differs from the engine's at a minimum")
        chosen = self._fallback or self._default_fallback(options)
        return chosen.minimize(objective, *arguments, **options)

    def _fitted(
        self,
        compiled: CompiledPdf,
        data: Any,
        pdf: Any,
        init_pars: Sequence[float],
        par_bounds: Sequence[Sequence[float | None]],
        fixed_vals: Sequence[tuple[int, float]] | None,
        options: dict[str, Any],
    ) -> tuple[Model, Box, Minima]:
        if unknown := sorted(options.keys() - {*_TUNING, *_MINUIT_ONLY, *_RETURNS}):
            raise pyhf.exceptions.Unsupported(f"Unsupported options were passed in: {unknown}.")
        values, start = np.asarray(data, dtype=float), np.array(init_pars, dtype=float)
        if values.shape != compiled.slots.shape:
            raise pyhf.exceptions.InvalidPdfData(
                f"There are {values.size} data, but {compiled.slots.size} are expected."
            )
        if start.shape != compiled.model.start.shape or len(par_bounds) != start.size:
            raise pyhf.exceptions.InvalidPdfParameters(
                f"{compiled.model.start.size} parameters are expected."
            )
        lower, upper = np.array(par_bounds, dtype=float).T  # None, for no bound, becomes NaN
        box = Box(np.fmax(lower, -np.inf), np.fmin(upper, np.inf), np.zeros(start.size, dtype=bool))
        for index, value in fixed_vals or ():
            start[index], box.fixed[index] = value, True
        model = compiled.model.with_data(compiled.data(values))
        return model, box, _fit(model, start, box, pdf.config.poi_index)

    def _compiled(self, objective: Callable[..., Any], pdf: Any) -> CompiledPdf | None:
        if objective is not pyhf.infer.mle.twice_nll or not isinstance(pdf, pyhf.Model):
            self._notice("it is not the `twice_nll` of a pyhf.Model")
            return None
        state = fingerprint(pdf)
        if pdf not in self._compiled_pdfs or self._compiled_pdfs[pdf][0] != state:
            try:
                self._compiled_pdfs[pdf] = state, compile_pdf(pdf)
            except InexactError as reason:
                self._compiled_pdfs[pdf] = state, None
                self._notice(str(reason))
        return self._compiled_pdfs[pdf][1]

    def _notice(self, reason: str) -> None:
        if reason not in self._said:
            self._said.add(reason)
            logging.getLogger("limitflow").warning(
                "pyhf's own optimiser fits this model, because %s.", reason
            )

    def _default_fallback(self, options: dict[str, Any]) -> Any:
        wants_errors = options.get("return_uncertainties") or options.get("return_correlations")
        if wants_errors or options.keys() & set(_MINUIT_ONLY):
            return pyhf.optimize.minuit_optimizer()
        return pyhf.optimize.scipy_optimizer()


def _fit(model: Model, start: Floats, box: Box, poi: int | None) -> Minima:
    counts = model.data[: model.bins]
    if not np.isfinite(model.data).all() or counts.min() < -1e-9:
        raise _failure(start, "The data are not finite, or a count is negative.")
    counts.clip(min=0, out=counts)  # round-off in Asimov data
    best = minimise(model, model.data, start, box)
    if not np.isfinite(best.deviance[0]):
        raise _failure(start, "The fit did not converge, or the likelihood is zero everywhere.")
    if poi is None or box.fixed[poi] or best.parameters[0, poi] > box.lower[poi]:
        return best
    # pyhf tests the bound itself, and gets 0/0 unless this fit equals the conditional one to the last bit.
    start[poi] = box.lower[poi]
    conditional = minimise(model, model.data, start, box.fixing(poi))
    return conditional if abs(conditional.deviance[0] - best.deviance[0]) < 10 * PRECISE else best


def _failure(start: Floats, message: str) -> Exception:
    failure: Exception = pyhf.exceptions.FailedMinimization(
        OptimizeResult(x=start, success=False, message=message)
    )
    return failure


def _returned(best: Minima, model: Model, box: Box, options: dict[str, Any]) -> Any:
    tensor, theta = pyhf.tensorlib.astensor, best.parameters[0]
    wants_value, wants_result, wants_errors, wants_correlations = map(options.get, _RETURNS)
    result = _Result(x=tensor(theta), fun=tensor(best.deviance[0] + model.constant), success=True, status=0)
    result.message = "Optimization terminated successfully."
    result.nfev = result.njev = result.nit = None  # the engine does not count
    object.__setattr__(result, "_fit", (model, theta, box))  # plain assignment would make it a key
    if wants_errors:
        result.x = tensor(np.column_stack([theta, result.unc]))
    extras = [result.corr] if wants_correlations else []
    extras += [result.fun] * bool(wants_value) + [result] * bool(wants_result)
    return (result.x, *extras) if extras else result.x


class _Result(OptimizeResult):  # type: ignore[misc]
    """Works out `unc`, `corr`, `hess_inv` and `minuit` when they are first used."""

    def __missing__(self, key: str) -> Any:
        if key not in ("unc", "corr", "hess_inv", "minuit"):
            raise KeyError(key)
        model, theta, box = self._fit
        if key == "minuit":
            self[key] = _minuit(model, theta, box)
        elif key == "corr":
            products = np.outer(self["unc"], self["unc"])
            self[key] = pyhf.tensorlib.astensor(self["hess_inv"] / np.where(products == 0, np.inf, products))
        else:
            covariance = Covariance(model, theta, model.data, box)
            self[key] = pyhf.tensorlib.astensor(covariance.errors) if key == "unc" else covariance.matrix()
        return self[key]


def _minuit(model: Model, theta: Floats, box: Box) -> Any:
    """Return a Minuit at the minimum, for scripts that go on to call its `minos`."""
    from iminuit import Minuit

    minuit = Minuit(lambda values: model.twice_nll(values), theta, grad=model.gradient, name=model.names)
    minuit.limits, minuit.fixed, minuit.errordef = np.column_stack([box.lower, box.upper]), box.fixed, 1
    return minuit.migrad().hesse()
