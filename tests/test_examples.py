"""The examples do what they say."""

import re

from examples import digits


def test_the_demo_learns_the_digits_with_the_gradient_that_jax_gives(capsys):
    digits.main()
    output = capsys.readouterr().out
    assert float(re.search(r"final held-out accuracy: ([\d.]+)%", output)[1]) >= 95
    differences = re.findall(r"from .*: +(\S+)", output)
    assert [float(difference) < 1e-12 for difference in differences] == [True, True]
