"""The programs on sparse matrices."""

import re

import numpy as np
import pytest
from scipy import sparse

import lantern
from models import ratings, recommender, topology
from models.files import DataError


@pytest.fixture
def run(tmp_path, capsys):
    """Gives what a program prints, and the figures that end its lines."""

    def run(program, *arguments):
        program.main([*map(str, arguments), "--plot", str(plot := tmp_path / "plot.png")])
        assert plot.read_bytes().startswith(b"\x89PNG")
        printed = capsys.readouterr().out
        return printed, [float(figure) for figure in re.findall(r": (\S+)$", printed, re.M)]

    return run


def test_factors_beat_the_baselines(run):
    printed, (mean, biases, factors) = run(recommender, "--steps", 60, "--rank", 4)
    assert "made up" in printed and factors < 0.75 * biases and biases < 0.9 * mean


@pytest.mark.thorough
def test_the_recommender_reads_a_folder(run, tmp_path):
    made = ratings.generated_ratings(np.random.default_rng(0), 50, 40)
    (tmp_path / "u.data").write_text("".join(map("{}\t{}\t{:.0f}\t0\n".format, *made.coords, made.data)))
    printed, _ = run(recommender, "--steps", 1, "--data", tmp_path)
    assert "made up" not in printed and "144 ratings to train on, 16 held out" in printed


def test_errors_are_computed_only_where_there_are_ratings():
    """The whole product would take 80 GB. Every rating equals the mean, and still counts."""
    size, rng = 100_000, np.random.default_rng(0)
    rows, columns = rng.choice(size, (2, 20), replace=False)
    training, _ = recommender.split(sparse.coo_array((np.full(20, 3.0), (rows, columns)), (size, size)), rng)
    u, v, a, b = factors = recommender.Factors(*rng.normal(size=(2, size, 2)), *rng.normal(size=(2, size)))
    rows, columns = training.seen.nonzero()
    wanted = np.sum(u[rows] * v[columns], axis=1) + a[rows] + b[columns]
    loss, slopes = lantern.value_and_grad(recommender.loss)(factors, training, 0.0)
    np.testing.assert_allclose(loss, np.mean(wanted**2))
    np.testing.assert_allclose(slopes.users[rows], 2 / 18 * wanted[:, None] * v[columns])


@pytest.mark.parametrize(
    "text",
    [
        "7\t20\t4\t99\n7\t10\t0\t99\n3\t10\t2.5\t99\n",
        "7::20::4::99\n7::10::0::99\n3::10::2.5::99",
        "\ufeffuserId,movieId,rating,timestamp\r\n7,20,4.0,99\r\n7,10,0,99\r\n\r\n3,10,2.5,99\r\n",
        'Rating;Item;User\n4;"a;b";7\n0;c;7\n2.5;c;3\n',
        "7  20 4\n7  10 0\n3  10 2.5\n",
    ],
)
def test_formats_of_ratings(tmp_path, text):
    (path := tmp_path / "ratings").write_bytes(text.encode())
    found = ratings.read_ratings(path)
    assert found.nnz == 3 and found.toarray().tolist() == [[4, 0], [0, 2.5]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no ratings"),
        ("1,2\n", "line 1: expected a user, an item and a rating"),
        ("1,2,3\n\n1,3\n", "line 3: it has 2 fields"),
        ("1,2,3\n1,3,3,5\n", "line 2: it has 4 fields"),
        ("1,2,3\n,3,3\n", "line 2: the user or the item is missing"),
        ("1,2,3\n1,3,nan\n", "line 2: the rating 'nan' is not a number"),
        ("1,2,3\n2,2,3\n1,2,4\n", "line 3: this user has rated this item before"),
        ("1,2,3\n", "has 1 ratings"),
    ],
)
def test_unfit_ratings_end_the_run_with_one_line(tmp_path, text, message):
    (path := tmp_path / "ratings.csv").write_text(text)
    with pytest.raises(SystemExit, match=message):
        recommender.main(["--data", str(path)])


def test_a_folder_without_ratings(tmp_path):
    with pytest.raises(DataError, match=r"has none of ratings\.csv"):
        ratings.read_ratings(tmp_path)


def test_the_beam_gets_stiffer_with_the_same_material(run):
    _, (even, final, volume) = run(topology, "--steps", 30, "--height", 10, "--volume", 0.4)
    assert final < 0.25 * even and volume == 0.4


def test_a_slender_beam_bends_as_theory_says():
    """The half is a cantilever. Shear and the coarse mesh account for the rest."""
    width, height = 120, 6
    found = topology.compliance(np.ones(width * height), topology.half_beam(width, height, 1.5))
    np.testing.assert_allclose(found, 4 * (width / height) ** 3, 0.02)


def test_the_gradient_of_the_compliance():
    beam, design = topology.half_beam(4, 2, 1.5), np.random.default_rng(0).uniform(0.3, 1, 8)
    steps = 1e-5 * np.eye(8)
    wanted = [(topology.compliance(design + h, beam) - topology.compliance(design - h, beam)) / 2e-5 for h in steps]
    np.testing.assert_allclose(lantern.grad(topology.compliance)(design, beam), wanted, 1e-6)


@pytest.mark.parametrize(
    ("program", "arguments"),
    [(recommender, "--rank 0"), (recommender, "--penalty nan"), (topology, "--height 1"), (topology, "--volume 2")],
)
def test_bad_options_are_refused(program, arguments, capsys):
    with pytest.raises(SystemExit):
        program.main(arguments.split())
    assert "must be" in capsys.readouterr().err
