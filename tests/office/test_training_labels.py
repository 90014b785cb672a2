import cv2
import pytest

from edge.store.corrections import Correction, save_correction
from edge.store.reader import Store


@pytest.fixture
def save_decision(office_cli):
    def save_for_current_edition(row_id, verdict, root=office_cli.store, **details):
        save_correction(root, Correction("s1", Store(root).surveys()[0].results.name, row_id, verdict, **details))

    return save_for_current_edition


def test_export_labels_writes_masks_and_deletes_cleared_ones(office_cli, save_decision):
    office_cli.write_standard_survey()
    save_decision(1, "accepted")
    save_decision(2, "rejected", reason="shadow")
    label_directory = office_cli.directory / "labels"
    assert office_cli.run_command("export", "--labels", label_directory).exit_code == 0
    image_paths = sorted(label_directory.glob("images/*.jpg"))
    mask_paths = sorted(label_directory.glob("masks/*.png"))
    assert [path.stem for path in image_paths] == [path.stem for path in mask_paths]
    accepted_mask, rejected_mask = (cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in mask_paths)
    is_dark = cv2.imread(str(image_paths[0]), cv2.IMREAD_GRAYSCALE) < 80
    assert ((accepted_mask[:, 100] == 255) == is_dark[:, 100]).all()
    assert accepted_mask[[5, 45, 55, 60], 100].tolist() == [128, 0, 128, 255]
    assert accepted_mask[60, 185] == 128  # Beyond the endpoint, where the crack can continue.
    assert set(rejected_mask.ravel().tolist()) == {64, 128}
    assert (rejected_mask[is_dark] == 64).all()
    save_decision(2, "cleared")
    office_cli.run_command("export", "--labels", label_directory)
    assert len(list(label_directory.glob("*/*"))) == 2
