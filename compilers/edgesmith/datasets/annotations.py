"""Finds the boxes or masks that lie among a data set's images."""

from collections.abc import Sequence
from itertools import compress, pairwise
from pathlib import PurePosixPath

from edgesmith.datasets import named_boxes
from edgesmith.datasets.boxes import BoxSource, CocoFile, YoloFiles
from edgesmith.datasets.edge_impulse import descriptions
from edgesmith.datasets.listing import Entry, Listing, Parts
from edgesmith.datasets.masks import MaskFiles

Annotations = BoxSource | MaskFiles

_IMAGE_FOLDERS = {"images", "image", "img", "imgs", "img_dir", "jpegimages"}
_LABEL_FOLDERS = {"labels", "label", "masks", "mask", "annotations", "ann_dir", "segmentationclass"}
_MASK_ENDING = "_mask"
_COCO_KEYS = (b'"images"', b'"annotations"', b'"categories"')
_SNIFFED_BYTES = 2**16
# An output with a value for each pixel has two axes of at least this size, and at most these proportions.
_LEAST_MAP, _WIDEST_MAP = 8, 4


def find_annotations(listing: Listing, output: Sequence[int] = ()) -> Annotations | None:
    """Masks are taken out of the listing's samples. Where there are boxes too, the `output`'s shape decides."""
    masks = _masks(listing)
    is_map = any(
        min(pair) >= _LEAST_MAP and max(pair) <= _WIDEST_MAP * min(pair) for pair in pairwise(output)
    )
    if (masks is None or (output and not is_map)) and (boxes := _boxes(listing)):
        return boxes
    if masks and any(_lies_in(entry, {"segmentationclass"}) for entry in masks.files if entry):
        # Pascal VOC has masks for only some of its images.
        listing.samples = list(compress(listing.samples, masks.files))
        return MaskFiles(listing, list(filter(None, masks.files)))
    return masks


def _boxes(listing: Listing) -> BoxSource | None:
    if coco := _coco(listing):
        return coco
    described = descriptions(listing)
    if any(each and each.boxes for each in described):
        return named_boxes.of_edge_impulse(listing, described)
    voc = _paired(listing.samples, [x for x in listing.others if x.source and x.suffix == ".xml"])
    if any(entry and b"<bndbox" in listing.read(entry, _SNIFFED_BYTES) for entry in voc) and not _has_classes(
        listing
    ):
        return named_boxes.of_voc(listing, voc)
    # In class folders, a text beside an image is its caption.
    is_flat = len({entry.parts[:-1] for entry in listing.samples}) == 1
    texts = [
        entry
        for entry in listing.others
        if entry.source and entry.suffix == ".txt" and (is_flat or _lies_in(entry, _LABEL_FOLDERS))
    ]
    files = _paired(listing.samples, texts)
    if any(
        entry and (_lies_in(entry, _LABEL_FOLDERS) or listing.read(entry, 1).isdigit()) for entry in files
    ):
        return YoloFiles(listing, files)
    return None


def _has_classes(listing: Listing) -> bool:
    """Whether the images lie in several folders that are no splits, as ImageNet's do beside their boxes."""
    return len({entry.parts[:-1] for entry in listing.samples}) > max(len(listing.splits), 1)


def _masks(listing: Listing) -> MaskFiles | None:
    """Folders "mask" and "no_mask" are classes, so one of masks counts only beside one of images."""
    has_folders = any(_lies_in(entry, _IMAGE_FOLDERS) for entry in listing.samples)
    images: list[Entry] = []
    masks: list[Entry] = []
    for entry in listing.samples:
        is_mask = _stem(entry).endswith(_MASK_ENDING) or (
            has_folders and _lies_in(entry, _LABEL_FOLDERS) and not _lies_in(entry, _IMAGE_FOLDERS)
        )
        if not _lies_in(entry, {"segmentationobject"}):
            (masks if is_mask else images).append(entry)
    files = _paired(images, masks)
    if not any(files):
        return None
    listing.samples = images
    return MaskFiles(listing, files)


def _coco(listing: Listing) -> CocoFile | None:
    """Of several, the one that lies with the images or is named after their folder, and holds instances."""
    folder = listing.samples[0].parts[:-1]

    def fit(entry: Entry) -> tuple[bool, ...]:
        stem = _stem(entry)
        is_named = bool(folder) and folder[-1] in stem
        return is_named, entry.parts[:-1] == folder, "instances" in stem

    def is_coco(entry: Entry) -> bool:
        head = listing.read(entry, _SNIFFED_BYTES)
        return any(key in head for key in _COCO_KEYS) and (b'"file_name"' in head or b'"image_id"' in head)

    files = [entry for entry in listing.others if entry.source and entry.suffix == ".json"]
    best = next(filter(is_coco, sorted(files, key=fit, reverse=True)), None)
    return CocoFile(listing, best) if best else None


def _paired(images: Sequence[Entry], labels: Sequence[Entry]) -> list[Entry | None]:
    by_key = {_key(entry): entry for entry in labels}
    return [by_key.get(_key(entry)) for entry in images]


def _key(entry: Entry) -> Parts:
    """What an image and its label share: images/val/a.jpg and labels/val/a.txt are both val/a."""
    folders = (part for part in entry.parts[:-1] if part.lower() not in _IMAGE_FOLDERS | _LABEL_FOLDERS)
    return *folders, _stem(entry).removesuffix(_MASK_ENDING)


def _stem(entry: Entry) -> str:
    return PurePosixPath(entry.parts[-1]).stem


def _lies_in(entry: Entry, folders: set[str]) -> bool:
    return any(part.lower() in folders for part in entry.parts[:-1])
