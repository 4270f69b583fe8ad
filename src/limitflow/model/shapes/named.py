"""The shapes that have names, as formulas. Their parameters mean what RooFit's do.

Most are given by their integral from `a` to `b`, which is exact for any bin. The axis runs from `low` to
`high`.
"""

from collections.abc import Sequence
from math import comb, sqrt

from numpy.polynomial import Chebyshev, Polynomial

from limitflow.foundation.errors import InputError
from limitflow.model.formula_graph import Graph
from limitflow.model.tape import Operation

#: The calls and the names that a shape's graph has, besides `x` and the parameters.
NORMALISED, INTEGRATED, FROM, TO = "normalised", "integrated", "start of the bin", "end of the bin"
MOST_COEFFICIENTS = 21

_T = "(({x}) - mean) / sigma"
_CORE = f"{sqrt(1.5707963267948966)!r} * erf(({{t}}) / {sqrt(2.0)!r})"
# The integral of a power-law tail, from its joint out to `depth`. It has a limit at n = 1.
_TAIL = (
    "exp(-{alpha}**2 / 2) * {n} / {alpha} / ({n} - 1)"
    " * (1 - (1 + {alpha} / {n} * ({depth} - {alpha}))**(1 - {n}))"
)


def _with_tails(t: str, low: tuple[str, str], high: tuple[str, str] | None = None) -> str:
    def beyond(depth: str, alpha: str, n: str) -> str:
        tail = _TAIL.format(alpha=alpha, n=f"({n} + 1e-7 * ({n} == 1))", depth=depth)
        return f"({_CORE.format(t=alpha)} + {tail}) if {depth} > {alpha} else "

    return f"-{beyond(f'-({t})', *low)}{beyond(f'({t})', *high) if high else ''}{_CORE.format(t=t)}"


def _difference(cumulative: str) -> str:
    return f"({cumulative.replace('{x}', 'b')}) - ({cumulative.replace('{x}', 'a')})"


def _exponential(slope: str, of: str) -> str:
    """Integrate exp(slope · u), in a form that loses no digits for a flat one, nor in a steep one's tail."""
    a, b, low, high = (of.format(end) for end in ("a", "b", "low", "high"))
    slope, middle = f"({slope} + 1e-9 / ({high} - {low}) * ({slope} == 0))", f"({low} + {high}) / 2"
    ends = f"exp({slope} * ({a} - {middle})) + exp({slope} * ({b} - {middle}))"
    return f"({ends}) * tanh({slope} * (({b} - {a}) / 2))"


_SIDE = "(1 - 2 * (alpha < 0))"
_ROOT_TWO = f"({sqrt(2.0)!r} * sigma)"
#: The parameters of each, and its integral up to a factor.
INTEGRALS: dict[str, tuple[tuple[str, ...], str]] = {
    "gaussian": (("mean", "sigma"), _difference(f"erf(({{x}} - mean) * (1 / {_ROOT_TWO}))")),
    "crystal_ball": (
        ("mean", "sigma", "alpha", "n"),
        _difference(_with_tails(f"({{x}} - mean) * ({_SIDE} / sigma)", (f"({_SIDE} * alpha)", "n"))),
    ),
    "double_crystal_ball": (
        ("mean", "sigma", "alpha_low", "n_low", "alpha_high", "n_high"),
        _difference(_with_tails(_T, ("alpha_low", "n_low"), ("alpha_high", "n_high"))),
    ),
    "breit_wigner": (("mean", "width"), _difference("atan(({x} - mean) * (2 / width))")),
    "voigtian": (
        ("mean", "width", "sigma"),
        _difference(f"voigt(({{x}} - mean) * (1 / {_ROOT_TWO}), sqrt((width / 2 / {_ROOT_TWO})**2))"),
    ),
    "exponential": (("slope",), _exponential("slope", "{}")),
    "power_law": (("exponent",), _exponential("(exponent + 1)", "log({})")),
}
#: Those that take any number of coefficients, with the least number of arguments.
FAMILIES = {"bernstein": 1, "chebyshev": 0, "dijet": 2}
NAMES = (*INTEGRALS, *FAMILIES)


class NamedShapes:
    """Adds the calls of these functions to a graph. A shape has the area 1, and in a factor the mean 1."""

    def __init__(self, graph: Graph, low: float, high: float, *, is_factor: bool) -> None:
        self._graph, self._is_factor, self._span = graph, is_factor, high - low
        self._places = {"low": graph.constant(low), "high": graph.constant(high)}
        self._places |= {"a": graph.leaf(FROM), "b": graph.leaf(TO)}
        self.names = (*NAMES, NORMALISED)
        self.calls: dict[int, tuple[str, Sequence[int]]] = {}  # by their node
        self.roles: dict[int, str] = {}  # of the arguments, such as sigma

    def __call__(self, name: str, arguments: Sequence[int]) -> int:
        graph, count = self._graph, len(arguments)
        if name in FAMILIES:
            if not FAMILIES[name] <= count <= MOST_COEFFICIENTS:
                raise InputError(
                    f"{name} takes {FAMILIES[name]} to {MOST_COEFFICIENTS} arguments. Correct it."
                )
            names, formula = tuple(f"c{i}" for i in range(count)), _family(name, count)
        else:
            names, formula = INTEGRALS.get(name, (("f",), "f"))
            if count != len(names):
                raise InputError(f"write it as {name}({', '.join(names)}).")
            self.roles |= zip(arguments, names, strict=True)
        shape = graph.add(formula, self._places | dict(zip(names, arguments, strict=True)), _Voigt(graph))
        shape = shape if name in ("dijet", NORMALISED) else graph.leaf(INTEGRATED, shape)
        if not self._is_factor:
            self.calls[node := graph.leaf(NORMALISED, shape)] = name, arguments
            return node
        if name in ("bernstein", "chebyshev"):
            return shape
        mean = graph.constant(1.0 if name == NORMALISED else self._span)
        return graph.apply(Operation.MULTIPLY, graph.leaf(NORMALISED, shape), mean)


class _Voigt:
    names = ("voigt",)

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def __call__(self, name: str, arguments: Sequence[int]) -> int:
        return self._graph.apply(Operation.VOIGT, *arguments)


def dijet_density(arguments: Sequence[str], x: str = "x") -> str:
    """Return (1 - u)^p₁ / u^(p₂ + p₃ ln u + ...), where u is x over the first argument."""
    energy, first, *others = arguments
    u = f"({x} / {energy})"
    powers = "".join(f" - {own} * log({u})**{n}" for n, own in enumerate(others, start=1))
    return f"exp({first} * log(1 - {u}){powers})"


def _family(name: str, count: int) -> str:
    coefficients = [f"c{i}" for i in range(count)]
    if name == "dijet":
        return dijet_density(coefficients)
    if name == "chebyshev":
        coefficients = ["1", *coefficients]
        basis = [Chebyshev.basis(k).convert(kind=Polynomial) for k in range(count + 1)]
    else:
        rising, falling = Polynomial([0.5, 0.5]), Polynomial([0.5, -0.5])
        basis = [comb(count - 1, k) * rising**k * falling ** (count - 1 - k) for k in range(count)]
    t = "((2 * {x} - low - high) / (high - low))"
    terms = []
    for coefficient, polynomial in zip(coefficients, basis, strict=True):
        integral = " + ".join(f"{own!r} * {t}**{n}" for n, own in enumerate(polynomial.integ().coef.tolist()))
        terms.append(f"{coefficient} * (({_difference(integral)}) * (high - low) / 2)")
    return " + ".join(terms)
