import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpukit
from gpukit.expr import Op, parse
from gpukit.expr.syntax.parser import MAX_CHARACTERS
from gpukit.expr.syntax.postfix import MAX_NODES


def spelled(text, variables=None, dialect="gpukit"):
    postfix = parse([text], variables, dialect)
    leaves = {
        Op.VARIABLE: "x{}".format,
        Op.PARAMETER: "p{}".format,
        Op.CONSTANT: lambda i: f"{postfix.constants[i - 1]:g}",
    }
    nodes = zip(postfix.ops.tolist(), postfix.args.tolist(), strict=True)
    return " ".join(leaves[op](arg + 1) if op in leaves else Op(op).name.lower() for op, arg in nodes)


@pytest.mark.parametrize(
    ("text", "postfix"),
    [
        ("1 - 2 - 3", "1 2 sub 3 sub"),
        ("1 / 2 * 3", "1 2 div 3 mul"),
        ("1 + 2 * 3", "1 2 3 mul add"),
        ("2 ^ 3 ** 4", "2 3 4 pow pow"),
        ("-x1 ^ 2", "x1 2 pow neg"),
        ("2 ^ -x1 * 3", "2 x1 neg pow 3 mul"),
        ("2 ^ -3 ^ 4", "2 3 4 pow neg pow"),
        ("-x1 * +p12", "x1 neg p12 mul"),
        ("exp (x1) ^ 2", "x1 exp 2 pow"),
        ("min(1 + 2, -3) ^ max(pow(4, 5), pi)", "1 2 add 3 neg min 4 5 pow 3.14159 max pow"),
        ("-x1 + 1 >= 2 * (x2<3)", "x1 neg 1 add 2 x2 3 less mul greater_equal"),
        ("max(1, 2 > 3, -4, 5) ^ 2", "1 2 3 greater max 4 neg max 5 max 2 pow"),
        ("\t1e-3+.5E+1-2.\r\n", "0.001 5 add 2 sub"),
    ],
)
def test_precedence_and_numbers(text, postfix):
    assert spelled(text) == postfix


@pytest.mark.parametrize(
    ("dialect", "text", "postfix"),
    [
        ("pysr", "x0 + -2 * neg(x10)", "x1 2 neg x11 neg mul add"),
        ("operon", "((-0.5) * X2)", "0.5 neg x2 mul"),
        ("esr", "pow(Abs(a0),x)/a1**E", "p1 abs abs x1 pow p2 2.71828 pow div"),
    ],
)
def test_each_dialect_counts_in_its_own_way(dialect, text, postfix):
    assert spelled(text, dialect=dialect) == postfix


@pytest.mark.parametrize(("dialect", "text"), [("operon", "X0"), ("operon", "x1"), ("esr", "p1"), ("esr", "zoo")])
def test_a_dialect_takes_no_other_dialects_names(dialect, text):
    with pytest.raises(gpukit.ParseError, match=text):
        parse([text], dialect=dialect)


def test_a_variable_may_share_its_name_with_a_function_or_a_constant():
    assert spelled("min(min, pi)", ["min", "pi"]) == "x1 x2 min"


def test_variables_can_have_names():
    assert spelled("log_Re * θ + x1", ["θ", "log_Re", "x1"]) == "x2 x1 mul x3 add"
    with pytest.raises(gpukit.ParseError, match="unknown name 'x1'"):
        parse(["x1"], ["speed"])


@pytest.mark.parametrize(
    ("text", "column", "reason"),
    [
        ("x1 + lg(x2)", 6, "unknown function 'lg'; did you mean 'log'?"),
        ("X1", 1, "unknown name 'X1'; did you mean 'x1'?"),
        ("x0 + 1", 1, "counting starts at 'x1'"),
        ("p100001", 1, "past the limit"),
        ("x" + "9" * 5000, 1, "past the limit"),
        ("  ", 1, "it is empty"),
        ("x1 +", 5, "ends where an operand should be"),
        ("2 x1", 3, "expected an operator or ')', found 'x1'"),
        ("1,5", 2, "found ','"),
        ("x1 * * 2", 6, "found '*'"),
        ("(x1 + (x2)", 1, "never closed"),
        ("(x1))", 5, "closes nothing"),
        ("log()", 5, "found ')'"),
        ("min(x1)", 7, "'min' takes two arguments"),
        ("pow(1, 2, 3)", 9, "found ','"),
        ("1 < x1 + 1 <= 3", 12, "comparisons do not chain"),
        ("x1 > = 2", 6, "found '='"),
        ("cot(x1)", 1, "unknown function 'cot'; a function of your own needs --define"),
        ("re(x1)", 1, "--dialect esr"),
        ("log(1, 2)", 6, "found ','"),
        ("min((1, 2))", 7, "found ','"),
        ("x1 * x0", 6, "--dialect pysr"),
        ("X1", 1, "--dialect operon"),
        ("Abs(x1)", 1, "--dialect esr"),
        ("log x1", 1, "needs its argument in parentheses"),
        ("__import__('os')", 1, "unknown function"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_error_gives_the_expression_column_and_cause(text, column, reason):
    with pytest.raises(gpukit.ParseError, match=f"^expression 2, column {column}: ") as caught:
        parse(["x1", text])
    assert reason in caught.value.reason


@pytest.mark.parametrize("variables", ["ab", ["a", "a"], ["p1"], ["a b"], [1], {"a", "b"}])
def test_unusable_variable_names_are_refused(variables):
    with pytest.raises(gpukit.ArgumentError, match="variables"):
        parse([], variables)


@pytest.mark.parametrize("expressions", ["x1", None, [b"x1"], [1.0]])
def test_expressions_must_be_a_list_of_strings(expressions):
    with pytest.raises(gpukit.ArgumentError, match="string"):
        parse(expressions)


def test_limits_are_exact_and_nesting_has_none_of_its_own():
    assert len(parse(["-" * (MAX_NODES - 1) + "1"]).ops) == MAX_NODES
    assert spelled("(" * 200_000 + "x1" + ")" * 200_000) == "x1"
    with pytest.raises(gpukit.ParseError, match="100,001 nodes, and the limit is 100,000"):
        parse(["-" * MAX_NODES + "1"])
    with pytest.raises(gpukit.ParseError, match="limit of 4,000,000 characters"):
        parse(["(" * (MAX_CHARACTERS + 1)])


@given(st.lists(st.sampled_from([*"()+-*/^<= .,e1", "x1", "p2", "log", "min(", "²", "\0"]), max_size=10).map("".join))
def test_any_text_gives_well_formed_postfix_or_a_parse_error(text):
    with contextlib.suppress(gpukit.ParseError):
        assert sum(1 - Op(op).arity for op in parse([text]).ops) == 1
