import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from cupdisc.reporting.linear_calibration import add_calibrated_errors, calibrate_leave_one_out


def make_rows(source, model, predict_vcdr, patient_count=6):
    ratios = np.linspace(0.2, 0.7, patient_count).tolist()
    return [
        {"file": f"{index}.png", "source": source, "camera": "shared", "model": model, "true_vcdr": ratio}
        | {"vcdr": predict_vcdr(ratio), "vcdr_error": abs(predict_vcdr(ratio) - ratio)}
        for index, ratio in enumerate(ratios)
    ]


def test_each_patient_is_calibrated_by_a_line_fitted_on_the_others():
    generator = np.random.default_rng(0)
    prediction, patients = generator.random(40), [f"p{index}" for index in generator.integers(12, size=40)]
    ground_truth = (1.4 * prediction - 0.2 + generator.normal(0, 0.1, 40)).clip(0, 1)
    expected = cross_val_predict(
        LinearRegression(), prediction[:, None], ground_truth, groups=patients, cv=LeaveOneGroupOut()
    )
    assert expected.max() > 1
    assert calibrate_leave_one_out(prediction, ground_truth, patients) == pytest.approx(expected.clip(0, 1))


def test_a_constant_prediction_gets_the_mean_of_the_other_patients():
    calibrated = calibrate_leave_one_out(np.full(3, 0.7), np.array([0.2, 0.4, 0.9]), ["a", "b", "c"])
    assert calibrated == pytest.approx([0.65, 0.55, 0.3])


def test_each_set_and_model_has_its_own_line_and_a_miss_keeps_its_error():
    rows = make_rows("a", "first", lambda ratio: ratio + 0.2) + make_rows("b", "first", lambda ratio: ratio / 2)
    rows += make_rows("a", "second", lambda ratio: ratio - 0.1)
    miss = {
        "file": "miss.png",
        "source": "a",
        "camera": "shared",
        "model": "first",
        "true_vcdr": 0.4,
        "vcdr_error": 0.6,
    }
    add_calibrated_errors([*rows, miss])
    assert [row["calibrated_vcdr_error"] for row in rows] == pytest.approx([0] * 18, abs=1e-9)
    assert (miss["calibrated_vcdr_error"], miss.get("calibrated_vcdr")) == (0.6, None)


def test_a_set_with_too_few_patients_is_not_calibrated():
    rows = [row | {"patient": f"p{index // 2}"} for index, row in enumerate(make_rows("a", "first", np.sqrt, 8))]
    add_calibrated_errors(rows)
    assert not any("calibrated_vcdr_error" in row for row in rows)
