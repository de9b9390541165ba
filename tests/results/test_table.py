from cupdisc.results.table import read_table, write_table


def test_formulas_are_escaped_and_numbers_are_unchanged(tmp_path):
    write_table(tmp_path / "a.csv", ("file", "camera", "bias", "eye"), [{"file": "-a", "camera": "=A1", "bias": -0.5}])
    assert list(read_table(tmp_path / "a.csv")) == [{"file": "-a", "camera": "'=A1", "bias": "-0.5", "eye": ""}]
