from cupdisc.data.dataset import load_split
from cupdisc.data.training_record import read_training_record


def test_a_run_records_its_training_and_validation_photos(trained, dataset):
    items = load_split(dataset, "training") + load_split(dataset, "validation")
    record = read_training_record(trained)
    assert (record.find_items(items), record.is_complete) == (set(range(13)), True)
