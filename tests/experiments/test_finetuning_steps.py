"""The choice of held-out patients, the verdict, the refitted interval, and the merging of output pairs."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cupdisc.conventions import mix_conventions
from cupdisc.experiments.finetuning.holdout import split_items
from cupdisc.experiments.finetuning.report import compare_scores
from cupdisc.experiments.finetuning.scoring import refit_calibration
from cupdisc.experiments.finetuning.training import build_training_config, write_starting_bundle
from cupdisc.inference.bundles import DEFAULT_SEGMENTER, Bundle
from cupdisc.inference.runtime import find_current_graph, load_network
from cupdisc.inference.settings import SegmenterSettings
from cupdisc.measurement.interval import Calibration


def make_item(index, patient, **metadata):
    return {"file": index, "patient": str(patient), "sha256": str(index)} | metadata


@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 29), st.booleans()), min_size=1, max_size=30),
    st.sets(st.integers(0, 29).map(str), max_size=3),
    st.floats(0, 0.99),
)
def test_no_held_out_patient_or_photo_is_trained_on_now_or_before(photos, trained_hashes, fraction):
    items = [
        make_item(index, patient, sha256=str(content), is_accepted=is_accepted, camera=str(is_accepted))
        for index, (patient, content, is_accepted) in enumerate(photos)
    ]
    training, held_out = split_items(items, fraction, 0, [i["file"] for i in items if i["sha256"] in trained_hashes])
    assert training and sorted(item["file"] for item in training + held_out) == list(range(len(items)))
    held_out = [items[item["file"]] for item in held_out]
    for key in ("patient", "sha256"):
        assert not {item[key] for item in training} & {item[key] for item in held_out}
    assert not trained_hashes & {item["sha256"] for item in held_out}


@pytest.mark.parametrize(
    ("photo_count", "fraction", "expected"), [(1, None, 0), (2, None, 1), (20, None, 5), (1000, None, 60), (20, 0, 0)]
)
def test_a_quarter_is_held_out_up_to_sixty_photos(photo_count, fraction, expected):
    assert len(split_items([make_item(n, n) for n in range(photo_count)], fraction, 0)[1]) == expected


def test_a_few_corrections_among_many_accepted_photos_are_in_both_parts():
    items = [make_item(n, n // 2, is_accepted=n > 7 or n % 2 == 1) for n in range(200)]
    items = [item | {"camera": "accepted" if item["is_accepted"] else "corrected"} for item in items]
    for seed in range(5):
        assert [sum(not item["is_accepted"] for item in part) for part in split_items(items, None, seed)] == [3, 1]


def test_model_labelled_photos_are_never_held_out():
    items = [make_item(n, n, model_labelled=n > 1) for n in range(40)]
    assert [item["model_labelled"] for item in split_items(items, 0.9, 0)[1]] == [False]


def make_rows(cup_dice, vcdr_errors, is_accepted=False):
    common = {"disc_dice": 0.95, "cup_dice": cup_dice, "is_accepted": is_accepted, "is_located": True}
    return [common | {"vcdr_error": error, "patient": str(index)} for index, error in enumerate(vcdr_errors)]


@pytest.mark.parametrize(
    ("cup_dice", "vcdr_errors", "verdict", "sentence", "could_be_chance"),
    [
        (0.8, [0.05, 0.04, 0.06], "helped", "helped: it improved the cup Dice and the vCDR error.", False),
        (0.7, [0.0, 0.0, 0.2], "helped", "helped: it improved the vCDR error.", True),
        (0.8, [0.2, 0.2, 0.2], "mixed", "improved the cup Dice, but worsened the vCDR error.", False),
        (0.6, [0.1, 0.1, 0.1], "not_helped", "did not help: it worsened the cup Dice.", False),
        (0.702, [0.1, 0.1, 0.1], "not_helped", "did not help: the scores are about the same.", False),
    ],
)
def test_the_verdict_follows_the_scores(cup_dice, vcdr_errors, verdict, sentence, could_be_chance):
    comparison = compare_scores(make_rows(0.7, [0.1] * 3), make_rows(cup_dice, vcdr_errors))
    assert comparison.verdict == verdict and sentence in comparison.text
    assert ("could be chance" in comparison.text) == could_be_chance


@pytest.mark.parametrize(("accepted_change", "verdict"), [(0.03, "helped"), (0.1, "mixed")])
def test_accepted_photos_count_only_if_the_new_model_departs_far_from_them(accepted_change, verdict):
    before = make_rows(0.7, [0.1] * 3) + make_rows(1, [0] * 50, is_accepted=True)
    after = make_rows(0.8, [0.05] * 3) + make_rows(0.9, [accepted_change] * 50, is_accepted=True)
    comparison = compare_scores(before, after)
    assert comparison.verdict == verdict and comparison.scores["vcdr_error"] == pytest.approx(0.05)
    assert compare_scores(before[3:], after[3:]).verdict == "untested"


@pytest.mark.parametrize(
    ("old_dice", "new_dice", "verdict"),
    [(1, 0.93, "helped"), (1, 0.85, "mixed"), (0.97, 0.96, "helped"), (0.97, 0.93, "mixed")],
)
def test_a_disc_that_the_user_left_unchanged_does_not_count_against_the_new_model(old_dice, new_dice, verdict):
    before = [row | {"disc_dice": old_dice} for row in make_rows(0.7, [0.1] * 3)]
    after = [row | {"disc_dice": new_dice} for row in make_rows(0.8, [0.05] * 3)]
    assert compare_scores(before, after).verdict == verdict


def test_disc_only_masks_are_judged_by_the_disc():
    before, after = (
        [{"disc_dice": dice, "patient": "a", "is_accepted": False, "is_located": False}] for dice in (0.8, 0.9)
    )
    comparison = compare_scores(before, after)
    assert comparison.scores == {"disc_dice": 0.9} and comparison.verdict == "helped"
    assert "could be chance" in comparison.text and "not found in 1 held-out photo," in comparison.text


def test_the_interval_refitted_on_twenty_photos_covers_nine_in_ten_new_ones():
    random, coverages = np.random.default_rng(0), []
    for _ in range(200):
        uncertainty = random.uniform(0, 0.1, 120)
        errors = abs(random.normal(0, 0.01 + 0.3 * uncertainty))
        rows = [
            {"vcdr_error": e, "uncertainty": u, "is_accepted": False} for e, u in zip(errors, uncertainty, strict=True)
        ]
        base, slope = refit_calibration(Calibration(0.06, 2.5), rows[:20])
        coverages.append(np.mean(errors[20:] <= base + slope * uncertainty[20:]))
    assert np.mean(coverages) == pytest.approx(0.9, abs=0.02)
    accepted_rows = [row | {"is_accepted": True} for row in rows]
    assert refit_calibration(Calibration(0.06, 2.5), rows[:19] + accepted_rows) is None


def test_the_default_model_draws_its_consensus_with_one_pair_of_outputs(tmp_path):
    source = Bundle(DEFAULT_SEGMENTER)
    write_starting_bundle(build_training_config(source, []), None, tmp_path)
    settings = source.settings(SegmenterSettings)
    images = torch.rand(1, 3, settings.image_size, settings.image_size, generator=torch.Generator().manual_seed(0))
    expected = mix_conventions(load_network(source)(images.numpy()), settings.convention_weights)
    assert find_current_graph(Bundle(tmp_path))
    np.testing.assert_allclose(load_network(Bundle(tmp_path))(images.numpy()), expected, atol=0.05)
