"""The script that the SymPy process runs. It reads LaTeX, one JSON string a line, and writes keys.

Math-Verify's own comparison is neither symmetric nor transitive, so only its LaTeX parser is used.
SymPy has no normal form either, so an expression is known by its values: exactly if it is
rational, and otherwise to 30 digits at fixed values of its variables.
"""

import ctypes
import hashlib
import json
import re
import signal
import sys
from contextlib import suppress
from fractions import Fraction
from typing import Any

if __name__ == "__main__":
    sys.path += sys.argv[3:]

import sympy
from latex2sympy2_extended import NormalizationConfig, latex2sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig
from sympy.parsing import sympy_parser

Expression = Any

_WORKING_DIGITS, _KEY_DIGITS = 60, 30
_MAX_EXPONENT = 1_000_000
_MAX_BITS = 13_000  # Python prints no integer of over 4,300 digits.
_RANGES = ((0, 1), (1, 9), (-9, 0))
"""Each variable takes one value in each, so that |x|, ⌊x⌋ and x all differ."""
_NORMALIZATION = NormalizationConfig(
    basic_latex=True, units=False, malformed_operators=True, nits=False, boxed="none"
)
_PR_SET_PDEATHSIG = 1


def key(latex: str) -> str:
    parsed = latex2sympy(
        latex,
        convert_degrees=True,
        normalization_config=_NORMALIZATION,
        conversion_config=ConversionConfig(lowercase_symbols=False),
    )
    if isinstance(parsed, sympy.Rel):
        return _relation_key(parsed.rel_op, _evaluated(parsed.lhs) - _evaluated(parsed.rhs))
    return _expression_key(_evaluated(parsed))


def _evaluated(node: Expression) -> Expression:
    if node.is_Symbol:
        return sympy.I if node.name == "i" else sympy.Symbol(node.name)
    if not node.args or node.has(sympy.Sum, sympy.Product, sympy.Integral, sympy.Limit):
        return node.doit()
    parts = [_evaluated(part) for part in node.args]
    if node.is_Pow and parts[1].is_Rational and abs(parts[1]) > _MAX_EXPONENT:
        raise OverflowError("a tower of powers")
    if node.is_Pow and parts[0].is_negative and parts[1].is_Rational and parts[1].q % 2:
        return sympy.real_root(parts[0], parts[1].q) ** parts[1].p  # SymPy's ∛-8 is complex.
    return node.func(*parts).doit(deep=False)


def _expression_key(expression: Expression) -> str:
    if expression.is_Rational:
        if max(expression.p.bit_length(), expression.q.bit_length()) > _MAX_BITS:
            return _digest(hex(expression.p), hex(expression.q))
        return str(expression)
    factors = sympy.Mul.make_args(expression)
    if all(factor.is_Symbol and len(factor.name) == 1 for factor in factors):
        return "".join(sorted(factor.name.lower() for factor in factors))  # As the word is keyed.
    values = [_rounded(_at(expression, point)) for point in range(len(_RANGES))]
    return values[0] if len(set(values)) == 1 else _digest(*values)


def _relation_key(sign: str, difference: Expression) -> str:
    """Unchanged by moving terms across, or by scaling both sides."""
    unknowns = difference.free_symbols
    unknown = next(iter(unknowns)) if len(unknowns) == 1 else sympy.Symbol("y")
    slope = difference.diff(unknown)
    if sign == "==" and slope.is_number and slope != 0:
        return _expression_key(sympy.expand(unknown - difference / slope))  # As `y = ...` is keyed.
    if sign in (">", ">="):
        sign, difference = sign.replace(">", "<"), -difference
    first, *others = (_at(difference, point) for point in range(len(_RANGES)))
    scale = first if sign in ("==", "!=") else abs(first)
    return _digest(sign, *(_rounded(value / scale) for value in (first, *others)))


def _at(expression: Expression, point: int) -> Expression:
    low, high = _RANGES[point]

    def value(name: str) -> Expression:
        share = sympy.Rational(int(_digest(name, str(point))[1:9], 16), 16**8)
        return low + (high - low) * share

    # Floats with digits to spare: exact powers of such fractions take long.
    return expression.xreplace(
        {s: sympy.Float(value(s.name), 4 * _WORKING_DIGITS) for s in expression.free_symbols}
    )


def _rounded(constant: Expression) -> str:
    parts = constant.evalf(_WORKING_DIGITS).as_real_imag()
    if not all(part.is_Float or part.is_zero for part in parts):
        raise ValueError("it has no finite value")
    noise = max(map(abs, parts)) / 10 ** (_WORKING_DIGITS - 10)
    # Where terms cancel, SymPy returns a tiny number with no significant bits.
    real, imaginary = (
        _real_key(part) if abs(part) > noise and part._prec > 10 else "0" for part in parts
    )
    return real if imaginary == "0" else f"{real}+{imaginary}i"


def _real_key(value: Expression) -> str:
    if 1e-12 < abs(value) < 1e15:
        exact = Fraction(str(value))
        near = exact.limit_denominator(10**12)
        if abs(exact - near) * 10 ** (_WORKING_DIGITS - 10) < abs(exact):
            return str(near)
    return f"≈{sympy.Float(value, _KEY_DIGITS)}"


def _digest(*parts: str) -> str:
    return "#" + hashlib.blake2b("|".join(parts).encode(), digest_size=12).hexdigest()


def _numeral(text: str, *_: object, **__: object) -> Expression:
    """Stands in for SymPy's reader of strings, which runs them as Python. Keeps decimals exact."""
    if not re.fullmatch(r"-?[\d.]+(?:[eE][-+]?\d{1,3})?", text):
        raise ValueError("not a numeral")
    return sympy.Rational(Fraction(text))


def _confine(memory: int) -> None:
    sympy_parser.parse_expr = _numeral
    if sys.platform != "win32":
        import resource

        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError, OSError):  # macOS refuses, and so does a lower hard limit.
            resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    if sys.platform == "linux":
        # Elsewhere an orphan ends at the end of its input, or of its time for one expression.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def main(seconds: float, memory: int) -> None:
    _confine(memory)
    for line in sys.stdin:
        if sys.platform != "win32":
            # The kernel ends the process, even in arithmetic that no Python handler interrupts.
            signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            result = key(json.loads(line))
        except Exception:  # The parser raises the bare class.
            result = None
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]))
