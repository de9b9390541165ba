import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

from cupdisc.study.problems import Problem


def draw_graded_photos(count):
    """Return rows for both eyes of `count` / 2 patients, the table of a grader who reads 0.1 lower, and both ratios."""
    generator = np.random.default_rng(0)
    measured = generator.uniform(0.3, 0.8, count).round(4)
    graded = (measured - 0.1 + generator.normal(0, 0.03, count)).round(2)
    names = [f"{index // 2}_{('OD', 'OS')[index % 2]}_1.jpg" for index in range(count)]
    table = "file;vcdr\n" + "".join(
        f"{name};{ratio}\n".replace(";0.", ";0,") for name, ratio in zip(names, graded, strict=True)
    )
    return list(zip(names, measured, strict=True)), table, measured, graded


def test_agreement_matches_scipy_and_statsmodels_and_calibrates_all_photos(make_study):
    rows, table, measured, graded = draw_graded_photos(40)
    rows += [("a_OD_1.jpg", 0.6), ("b_OD_1.jpg", 0.6, {"status": "corrected"}), ("c_OD_1.jpg", None)]
    study = make_study(rows, tables=[table + "b_OD_1.jpg;0,1\n"], reference="vcdr")
    statistics = {name: estimate.value for name, estimate in study.agreement.statistics["none"].items()}
    differences = measured - graded
    assert statistics["bias"] == pytest.approx(stats.tmean(differences))
    assert statistics["upper_limit"] == pytest.approx(stats.tmean(differences) + 1.96 * stats.tstd(differences))
    ratings = pd.DataFrame({"ratio": [*measured, *graded], "photo": [*range(40)] * 2, "rater": [0] * 40 + [1] * 40})
    photos, raters, error = sm.stats.anova_lm(smf.ols("ratio ~ C(photo) + C(rater)", ratings).fit())["mean_sq"]
    assert statistics["icc"] == pytest.approx((photos - error) / (photos + error + 2 * (raters - error) / 40))
    expected = stats.ttest_1samp(differences.reshape(-1, 2).mean(1), 0).confidence_interval()
    assert study.agreement.statistics["none"]["bias"][1:] == pytest.approx(expected)

    ungraded, corrected, unmeasured = study.photos[-3:].to_dict("records")
    assert ungraded["vcdr_calibrated"] == pytest.approx(0.5, abs=0.015)
    assert ungraded["vcdr_calibrated_high"] - ungraded["vcdr_calibrated_low"] == pytest.approx(0.1, abs=0.03)
    assert corrected["vcdr_calibrated"] == 0.6
    assert np.isnan([corrected["vcdr_calibrated_low"], unmeasured["vcdr_calibrated"]]).all()
    assert study.patients["vcdr_calibrated_max"].notna().all()


def test_too_few_photos_give_the_number_needed_and_no_calibration(make_study):
    rows, table, *_ = draw_graded_photos(12)
    study = make_study(rows, tables=[table], reference="vcdr")
    assert "at least 20 uncorrected photos" in study.agreement.describe_shortfall()
    assert "Grade at least 8 more" in study.agreement.describe_shortfall()
    assert list(study.agreement.statistics) == ["none"]
    assert "vcdr_calibrated" not in study.photos


def test_a_ratio_that_fits_several_eyes_or_visits_is_not_used(make_study):
    rows = [(f"{name}.jpg", 0.5) for name in ("1_OD_1", "1_OS_1", "2_OD_1", "2_OD_2", "3_OD_1", "3_OD_1_b")]
    for table, expected in (
        ("patient,cdr\n1,0.1\n2,0.2\n3,0.3\n", [0, 0, 0, 0, 0.3, 0.3]),
        ("patient,cdr_R,cdr_L\n1,0.1,0.4\n2,0.2,\n3,0.3,\n", [0.1, 0.4, 0, 0, 0.3, 0.3]),
    ):
        study = make_study(rows, tables=[table], reference="cdr")
        assert study.photos["reference_vcdr"].fillna(0).tolist() == expected
        assert set(study.problems["problem"]) == {Problem.AMBIGUOUS_REFERENCE}


def test_a_column_for_one_eye_is_not_applied_to_the_other(make_study):
    rows, table = [("1_OD_1.jpg", 0.5), ("2_OS_1.jpg", 0.5)], "patient,cdr OD\n1,0.1\n2,0.2\n"
    assert make_study(rows, tables=[table], reference="cdr OD").photos["reference_vcdr"].fillna(0).tolist() == [0.1, 0]
