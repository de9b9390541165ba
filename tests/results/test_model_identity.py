import pytest

from cupdisc.results.model_identity import is_same_model

IDENTITY_0_2_3 = {"name": "mine", "fingerprint": "a1", "settings": {"mirror": True}}
IDENTITY = IDENTITY_0_2_3 | {"settings": {"mirror": True, "convention": "refuge"}, "shipped": False}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"name": "renamed"}, True),
        ({"settings": {"mirror": True, "convention": "papila"}}, True),
        ({"settings": {"mirror": True, "added_later": 1}}, True),
        ({"settings": {"mirror": False}}, False),
        ({"fingerprint": "b2"}, False),
        ({"preprocessing": [{"_target_": "GaussianSmoothd"}]}, False),
    ],
)
def test_only_what_affects_the_masks_distinguishes_models(changes, expected):
    assert is_same_model(IDENTITY, IDENTITY | changes) is expected


def test_preprocessing_that_0_2_3_did_not_record_is_no_change():
    assert is_same_model(IDENTITY_0_2_3, IDENTITY | {"preprocessing": [{"_target_": "GaussianSmoothd"}]})
