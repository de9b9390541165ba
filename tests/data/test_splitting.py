import hashlib
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from cupdisc.data.error_collector import ErrorCollector
from cupdisc.data.splitting import UNASSIGNED_SPLIT, assign_splits, group_linked_items


def assign_patient_splits(patients, fraction=0.12, seed=0):
    items = [
        {"patient": f"p{n}", "glaucoma": int(n % 5 == 0), "camera": "c", "split": UNASSIGNED_SPLIT} for n in patients
    ]
    assign_splits(items, fraction, seed, ErrorCollector())
    return items


def get_held_out_patients(*arguments, **options):
    return {item["patient"] for item in assign_patient_splits(*arguments, **options) if item["split"] == "validation"}


@given(st.lists(st.integers(0, 40), min_size=1), st.floats(0.01, 0.99))
def test_patients_stay_whole_and_neither_split_is_empty(patients, fraction):
    assignments = {(item["patient"], item["split"]) for item in assign_patient_splits(patients, fraction)}
    assert len(assignments) == len(set(patients))
    assert {split for _, split in assignments} == ({"training", "validation"} if len(assignments) > 1 else {"training"})
    assert get_held_out_patients(patients, fraction) == get_held_out_patients(patients[::-1], fraction)


def test_validation_holds_each_diagnosis_in_proportion():
    items = assign_patient_splits(range(100), 0.2)
    assert Counter(item["glaucoma"] for item in items if item["split"] == "validation") == {0: 16, 1: 4}


def test_a_photo_hash_links_copies_unless_most_photos_share_it():
    copies = [{"photo_hash": "0" * 63 + digit} for digit in "0123"]
    others = [{"photo_hash": hashlib.sha256(bytes([seed])).hexdigest()} for seed in range(4)]
    assert sorted(map(len, group_linked_items(copies + others))) == [1, 1, 1, 1, 4]
    assert len(group_linked_items(copies + others[:1])) == 5


def test_the_split_depends_only_on_the_seed():
    assert get_held_out_patients(range(25)) == {"p10", "p17", "p23"}
    assert get_held_out_patients(range(25), seed=1) != get_held_out_patients(range(25))
    assert not get_held_out_patients(range(25), fraction=0)
