"""The examples do what they say."""

import contextlib
import re
from subprocess import PIPE, STDOUT

import pytest

from examples import blackjax_sampler, digits, lotka_volterra, stiff_pde, topology, two_processes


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


def test_the_beam_is_made_stiffer_and_drawn(tmp_path):
    compliances = topology.main(tmp_path / "beam.png", width=18, height=6, steps=8)
    assert compliances[-1] < 0.6 * compliances[0]
    assert (tmp_path / "beam.png").stat().st_size


def test_blackjax_samples_with_our_gradient():
    samples = blackjax_sampler.main(200)
    assert samples.mean() == pytest.approx(blackjax_sampler.ECCENTRICITY, abs=0.06)
    assert 0.005 < samples.std() < 0.05


@contextlib.contextmanager
def two_workers(steps):
    first, second = two_processes.start(steps, stdout=PIPE, stderr=STDOUT, text=True)
    with first, second:
        try:
            yield first, second
        finally:
            first.kill()
            second.kill()


def test_two_processes_train_like_one():
    with two_workers(30) as workers:
        outputs = [worker.communicate(timeout=120)[0] for worker in workers]
    losses = [float(x) for output in outputs for x in re.findall(r"final loss (\S+)", output)]
    assert losses == pytest.approx([two_processes.train(steps=30)] * 4, rel=1e-10)


@pytest.mark.parametrize("victim", [0, 1])
def test_if_one_process_dies_the_other_fails_with_a_message(victim):
    with two_workers(10**9) as workers:
        assert any("step 25" in line for line in workers[victim].stdout)
        workers[victim].kill()
        output, _ = workers[1 - victim].communicate(timeout=60)
    assert workers[1 - victim].returncode
    assert re.search(
        "Connection (closed|reset)|another task died|unhealthy|unavailable", output, re.I
    )
