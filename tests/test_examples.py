"""The examples do what they say."""

import re

import pytest

from examples import digits, lotka_volterra, stiff_pde


def test_the_demo_learns_the_digits_with_the_gradient_that_jax_gives(capsys):
    digits.main()
    output = capsys.readouterr().out
    assert float(re.search(r"final held-out accuracy: ([\d.]+)%", output)[1]) >= 95
    differences = re.findall(r"from .*: +(\S+)", output)
    assert [float(difference) < 1e-12 for difference in differences] == [True, True]


def test_the_rates_are_recovered_through_the_adaptive_solver(capsys):
    lotka_volterra.main()
    fitted = re.search(r"fitted rates: \[(.*)\]", capsys.readouterr().out)[1].split()
    assert list(map(float, fitted)) == pytest.approx(lotka_volterra.TRUE_RATES, rel=0.03)


def test_the_stiff_pde_is_solved_and_drawn(tmp_path, capsys):
    stiff_pde.main(tmp_path / "pattern.png")
    output = capsys.readouterr().out
    assert "2048 unknowns, 12288 entries" in output
    assert "successfully" in output
    assert (tmp_path / "pattern.png").stat().st_size
