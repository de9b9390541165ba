import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from cupdisc.results.measurements import MEASUREMENT_COLUMNS
from cupdisc.study.dictionary import describe_column
from cupdisc.study.problems import Problem
from cupdisc.study.selection import DOUBTFUL, DUPLICATE, NO_EYE, NO_RATIO, NO_VISIT, OUTRANKED
from cupdisc.study.summary import summarize_study

CORRECTED, REVIEW = {"status": "corrected"}, {"status": "review"}


def get_reasons(study):
    return study.photos["left_out_reason"].fillna("used").tolist()


def test_repeats_are_averaged_and_a_correction_outranks_the_model(make_study):
    rows = [
        ("1_OD_1_a.jpg", 0.4, {"thinnest_rim_angle_deg": 350, "disc_torsion_deg": 85}),
        ("1_OD_1_b.jpg", 0.5, {"thinnest_rim_angle_deg": 20, "disc_torsion_deg": -75, "status": "accepted"}),
        ("1_OD_1_c.jpg", 0.9, REVIEW),
        ("1_OS_1_a.jpg", 0.3),
        ("1_OS_1_b.jpg", 0.7, CORRECTED),
        ("2_OS_1.jpg", 0.6, REVIEW),
    ]
    study = make_study(rows, tables=["patient,eye,age,iop\n1,R,50,14\n1,L,50,22\n2,L,60,15\n"])
    assert get_reasons(study) == ["used", "used", OUTRANKED, OUTRANKED, "used", "used"]
    assert study.eyes["status"].tolist() == ["ok", "corrected", "review"]
    columns = ["photo_count", "vcdr", "vcdr_sd", "vcdr_range", "thinnest_rim_angle_deg", "disc_torsion_deg"]
    assert study.eyes[columns].iloc[0].tolist() == pytest.approx([2, 0.45, stats.tstd([0.4, 0.5]), 0.1, 5, -85])
    columns = [
        "eye_count",
        "vcdr_right",
        "vcdr_left",
        "vcdr_max",
        "vcdr_difference",
        "vcdr_asymmetry",
        "age",
        "iop_left",
    ]
    expected = [[2, 0.45, 0.7, 0.7, -0.25, 0.25, 50, 22], [1, math.nan, 0.6, 0.6, math.nan, math.nan, 60, 15]]
    np.testing.assert_allclose(study.patients[columns], expected)
    assert get_reasons(make_study(rows, exclude_doubtful=True))[-1] == DOUBTFUL


def test_an_unknown_eye_or_visit_is_used_only_if_it_cannot_be_a_repeat(make_study):
    table = "file,patient,eye,visit\na,1,R,1\nb,1,,1\nc,1,R,\nd,2,,\ne,3,L,1\n"
    study = make_study([*((f"{name}.jpg", 0.4) for name in "abcd"), ("e.jpg", None, REVIEW)], None, [table])
    assert get_reasons(study) == ["used", NO_EYE, NO_VISIT, "used", NO_RATIO]
    assert study.patients["vcdr_max"].tolist() == [0.4, 0.4]
    assert summarize_study(study).lost_patient_count == 1


def test_a_copied_file_is_no_repeat(make_study):
    study = make_study([(name, 0.4, {"content_hash": "f0"}) for name in ("1_OD_1.jpg", "1_OD_1 (2).jpg", "2_OD_1.jpg")])
    assert get_reasons(study) == ["used", DUPLICATE, "used"]
    assert study.problems.to_numpy().tolist() == [[Problem.IDENTICAL_PHOTOS, "2_OD_1.jpg", "identical to 1_OD_1.jpg"]]


@pytest.mark.parametrize("seed", range(4))
def test_the_counts_add_up_for_any_mixture(make_study, seed):
    generator = np.random.default_rng(seed)
    rows = []
    for index in range(150):
        status = generator.choice(["ok", "review", "accepted", "corrected", "excluded", "ungradable", "unreadable"])
        name = f"{generator.integers(12)}_{generator.choice(['OD', 'OS', 'x'])}_{generator.integers(3)}_{index}.jpg"
        vcdr = generator.uniform() if status in ("ok", "review", "accepted", "corrected") else None
        rows.append((name, vcdr, {"status": status, "content_hash": f"h{generator.integers(100)}"}))
    study = make_study(rows)
    summary = summarize_study(study)
    assert summary.used_count + sum(sum(counts.values()) for counts in summary.left_out_counts) == 150
    assert study.eyes["photo_count"].sum() == summary.used_count
    assert study.patients["eye_count"].sum() == len(study.eyes) == len(study.changes) + summary.eye_count
    used = study.photos[study.photos["used"]]
    np.testing.assert_allclose(used.groupby("eye_row")["vcdr"].mean(), study.eyes["vcdr"])


def test_the_repeatability_of_repeat_photos_matches_a_one_way_anova(make_study):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"patient": np.repeat(np.arange(12), generator.integers(1, 4, 12))})
    frame["vcdr"] = 0.3 + frame["patient"] / 40 + generator.normal(0, 0.02, len(frame))
    rows = [(f"{patient}_OD_1_{index}.jpg", vcdr) for index, patient, vcdr in frame.itertuples()]
    study = make_study([*rows, *((f"a_OS_{visit}.jpg", vcdr) for visit, vcdr in ((1, 0.4), (2, 0.44), (10, 0.48)))])
    fit = smf.ols("vcdr ~ C(patient)", frame).fit()
    assert study.repeatability.limit == pytest.approx(stats.t.ppf(0.975, fit.df_resid) * math.sqrt(2 * fit.mse_resid))
    columns = ["to_visit", "vcdr_change", "exceeds_limit", "total_vcdr_change", "total_exceeds_limit"]
    assert study.changes[columns].to_numpy().tolist() == [
        ["2", 0.04, False, 0.04, False],
        ["10", 0.04, False, 0.08, True],
    ]


def test_without_repeats_a_steady_change_does_not_count_as_noise(make_study):
    frame = pd.DataFrame({"patient": np.repeat(np.arange(6), 4), "visit": np.tile(np.arange(4), 6)})
    frame["vcdr"] = 0.3 + frame["patient"] * frame["visit"] / 30 + np.random.default_rng(0).normal(0, 0.01, 24)
    study = make_study([(f"{patient}_OD_{visit}.jpg", vcdr) for _, patient, visit, vcdr in frame.itertuples()])
    fit = smf.ols("vcdr ~ C(patient) * visit", frame).fit()
    assert study.repeatability[:3] == (pytest.approx(math.sqrt(fit.mse_resid)), fit.df_resid, "scatter between visits")


def test_without_a_limit_no_change_is_judged(make_study):
    changes = make_study([("1_OD_1.jpg", 0.3), ("1_OD_2.jpg", 0.8)]).changes
    assert changes[["repeatability_limit", "exceeds_limit"]].isna().all(axis=None)


def test_groups_count_each_eye_once_and_cluster_by_patient(make_study):
    frame = pd.DataFrame({"patient": np.repeat(np.arange(20), 2), "eye": ["OD", "OS"] * 20})
    frame["case"] = frame["patient"] % 2
    frame["vcdr"] = np.random.default_rng(0).uniform(0.3, 0.5, 40) + 0.1 * frame["case"]
    rows = [(f"{patient}_{eye}_1.jpg", vcdr) for _, patient, eye, _, vcdr in frame.itertuples()]
    table = "patient,Dx\n" + "".join(
        f"{index},{('normal', 'case', 'Normal', 'case')[index % 4]}\n" for index in range(20)
    )
    control, case = make_study([*rows, ("0_OD_2.jpg", 1.0)], tables=[table], group="dx").groups
    fit = smf.ols("vcdr ~ case", frame).fit(cov_type="cluster", cov_kwds={"groups": frame["patient"]})
    assert (control.name, len(control.distribution.values), control.distribution.patient_count) == ("normal", 20, 10)
    expected = stats.t(9, fit.params["case"], fit.bse["case"])
    assert case.difference == pytest.approx((expected.mean(), *expected.interval(0.95)))


def test_the_dictionary_describes_every_measurement():
    assert [column for column in MEASUREMENT_COLUMNS if not describe_column(column)] == []
