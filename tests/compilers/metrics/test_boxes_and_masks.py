"""Detection labels against pycocotools, and masks against scikit-learn."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn.metrics import jaccard_score

import edgesmith
from edgesmith.datasets import DataOptions, fit
from edgesmith.errors import DataError
from edgesmith.ir import Tensor
from tests.compilers.metrics.scored import scored
from tests.support.onnx_net import Net

INPUT, SIZE, IDS, IMAGES, ROWS = (1, 3, 16, 24), np.array([60, 50] * 2), [1, 2, 5], 12, 20
READING = {"resize": "stretch", "scale": 1}


def save_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(pixels)).save(path)


def scene(folder, seed, crowds):
    """COCO's record, and rows of [x1, y1, x2, y2, score, place] in shares, with ties and padding."""
    random, annotations, rows = np.random.default_rng(seed), [], np.zeros((IMAGES, ROWS, 6))
    for at in range(IMAGES):
        save_image(folder / "images" / f"{at:02}.png", np.zeros((50, 60, 3)))
        boxes, places = random.uniform(5, 25, (5, 4)), random.integers(3, size=5)
        for box, place in list(zip(boxes, places, strict=True))[: at % 6]:
            kind = {"category_id": IDS[place], "iscrowd": int(random.random() < crowds)}
            annotations.append(
                {"id": len(annotations) + 1, "image_id": at, "bbox": list(box), "area": 9} | kind
            )
        near = random.integers(5, size=ROWS - at)
        found = boxes[near] + random.normal(size=(len(near), 4))
        found[:, 2:] += found[:, :2]
        rows[at, : len(near)] = np.c_[found / SIZE, random.integers(1, 10, len(near)) / 10, places[near]]
    images = [{"id": at, "file_name": f"{at:02}.png", "width": 60, "height": 50} for at in range(IMAGES)]
    categories = [{"id": each, "name": f"c{each}"} for each in IDS]
    return {"info": {}, "images": images, "annotations": annotations, "categories": categories}, rows


def by_pycocotools(record, rows):
    truth = COCO()
    truth.dataset = record
    truth.createIndex()
    results = [
        {"image_id": at, "category_id": IDS[int(row[5])], "score": row[4], "bbox": [x, y, x2 - x, y2 - y]}
        for at, image in enumerate(rows)
        for row in image[image[:, 4] > 0]
        for x, y, x2, y2 in [row[:4] * SIZE]
    ]
    evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[:2]


def outputs_of(kind, rows, ids):
    pixels, scores, places = rows[..., :4] * [24, 16, 24, 16], rows[..., 4], rows[..., 5].astype(int)
    if kind == "ultralytics":
        return {"rows": np.dstack([pixels, scores, places])[:, None]}
    if kind == "torchvision":
        return {"boxes": pixels, "labels": np.array(ids)[places], "scores": scores}
    named = {
        "b": rows[:, None, :, [1, 0, 3, 2]],
        "c": np.array(ids)[places][:, None] - 1.0,
        "s": np.where(scores > 0, scores, 0.99)[:, None],
        "n": (scores > 0).sum(1)[:, None] * 1.0,
    }
    return {name: named[name] for name in kind}


KINDS = ["ultralytics", "torchvision", "bcsn", "sbnc"]


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(KINDS)))
def test_map_of_a_coco_zip_is_pycocotools(tmp_path, seed, kind):
    record, rows = scene(tmp_path / "set", seed, crowds=0.2)
    (tmp_path / "set" / "instances.json").write_text(json.dumps(record))
    packed = shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set")
    found = [scored(name, packed, outputs_of(kind, rows, IDS), INPUT, **READING) for name in (None, "map50")]
    assert [each.value for each in found] == pytest.approx(by_pycocotools(record, rows))
    assert found[0].value > 0.05


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(KINDS)))
def test_map_of_yolo_files_is_pycocotools(tmp_path, seed, kind):
    record, rows = scene(tmp_path, seed, crowds=0)
    (tmp_path / "labels").mkdir()
    for each in record["annotations"]:
        x, y, w, h = each["bbox"] / SIZE
        with (tmp_path / "labels" / f"{each['image_id']:02}.txt").open("a") as file:
            print(IDS.index(each["category_id"]), x + w / 2, y + h / 2, w, h, file=file)
    score = scored(None, tmp_path, outputs_of(kind, rows, [1, 2, 3]), INPUT, **READING)
    assert score.value == pytest.approx(by_pycocotools(record, rows)[0])


def test_boxes_follow_a_crop(tmp_path):
    save_image(tmp_path / "a.png", np.zeros((16, 48, 3)))
    # The model sees the middle half. The first box is cut by its edge, and the second lies outside.
    (tmp_path / "a.txt").write_text("0 0.25 0.5 0.25 0.5\n0 0.9 0.5 0.1 0.5\n")
    rows = np.array([[[[0, 4, 6, 12, 0.9, 0], [0] * 6]]])
    assert scored(None, tmp_path, rows, INPUT, resize="crop", scale=1).value == 1
    assert scored(None, tmp_path, rows, INPUT, **READING).value == 0


def test_boxes_and_masks_follow_a_letterbox(tmp_path):
    save_image(tmp_path / "a.png", np.zeros((16, 48, 3)))
    # The image becomes rows 4 to 12. What a detection has in the bars does not count.
    (tmp_path / "a.txt").write_text("0 0.25 0.5 0.5 1\n")
    rows = np.array([[[[0, 1, 12, 15, 0.9, 0], [0] * 6]]])
    assert scored(None, tmp_path, rows, INPUT, resize="letterbox", scale=1).value == 1
    pixels = fit(tmp_path, [Tensor("x", INPUT, np.dtype("f"))], DataOptions(resize="letterbox", scale=1))
    assert pixels.load(0)["x"][0, 0, :, 0].tolist() == [114] * 4 + [0] * 8 + [114] * 4

    save_image(tmp_path / "a_mask.png", np.ones((16, 48)) + (np.arange(48) >= 24))
    scores = np.eye(3)[np.ones((16, 24), int) + (np.arange(24) >= 12)].transpose(2, 0, 1)
    scores[0, :4] = 9
    assert scored(None, tmp_path, scores[None, None], INPUT, resize="letterbox", scale=1).value == 1


@pytest.mark.parametrize("form", ["voc", "edge impulse", "roboflow"])
def test_map_of_a_labelling_tools_export_is_pycocotools(tmp_path, form):
    folder = tmp_path / "valid"
    record, rows = scene(folder, 5, crowds=0)
    boxes = {image["file_name"]: [] for image in record["images"]}
    for each in record["annotations"]:
        boxes[f"{each['image_id']:02}.png"].append((f"c{each['category_id']}", *each["bbox"]))
    if form == "voc":
        (folder / "Annotations").mkdir()
        for name, own in boxes.items():
            objects = "".join(
                f"<object><name>{label}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + w}</xmax>"
                f"<ymax>{y + h}</ymax></bndbox></object>"
                for label, x, y, w, h in own
            )
            (folder / "Annotations" / name).with_suffix(".xml").write_text(
                f"<annotation>{objects}</annotation>"
            )
    elif form == "edge impulse":
        keys = "label", "x", "y", "width", "height"
        files = [
            {"path": f"images/{name}", "boundingBoxes": [dict(zip(keys, x, strict=True)) for x in own]}
            for name, own in boxes.items()
        ]
        (folder / "info.labels").write_text(json.dumps({"version": 1, "files": files}))
    else:
        categories = [{"id": 0, "name": "all"}, *(x | {"supercategory": "all"} for x in record["categories"])]
        (folder / "_annotations.coco.json").write_text(json.dumps(record | {"categories": categories}))
    save_image(tmp_path / "train" / "other.png", np.zeros((50, 60, 3)))
    score = scored(None, tmp_path, outputs_of("ultralytics", rows, IDS), INPUT, split="valid", **READING)
    assert score.value == pytest.approx(by_pycocotools(record, rows)[0])


def by_onnx_runtime(folder, corners, scores, overlap):
    """The rows of one image after suppression."""
    net = Net(folder)
    given = [np.float32(corners[None]), np.float32(scores.T[None])]
    limits = np.array([300]), np.float32([overlap]), np.float32([0.001])
    net.out("NonMaxSuppression", *(net.input(value=each) for each in given), *limits)
    session = onnxruntime.InferenceSession(net.model().SerializeToString())
    _, classes, boxes = session.run(None, dict(zip(("x0", "x1"), given, strict=True)))[0].T
    rows = np.c_[corners[boxes], scores[boxes, classes], classes]
    return np.pad(rows, ((0, 300 - len(rows)), (0, 0)))


@pytest.mark.parametrize(
    ("kind", "count", "overlap"), [("v8", 84, 0.7), ("v5", 252, 0.6), ("ssd", 600, 0.45)]
)
def test_map_of_candidates_is_that_after_onnx_runtimes_suppression(tmp_path, kind, count, overlap):
    record, chosen = scene(tmp_path / "set", 7, crowds=0)
    (tmp_path / "set" / "instances.json").write_text(json.dumps(record))
    corners, scores = np.zeros((IMAGES, count, 4)), np.zeros((IMAGES, count, 3))
    corners[:, :ROWS] = chosen[..., :4]
    sure = np.random.default_rng(0).random((IMAGES, ROWS, 1)) * (chosen[..., 4:5] > 0)
    scores[:, :ROWS] = sure * (0.8 * np.eye(3)[chosen[..., 5].astype(int)] + 0.1)
    rows = np.array([by_onnx_runtime(tmp_path, *each, overlap) for each in zip(corners, scores, strict=True)])
    boxes = 64 * np.dstack([(corners[..., :2] + corners[..., 2:]) / 2, corners[..., 2:] - corners[..., :2]])
    objectness = np.full((IMAGES, count, 1), 0.9)
    outputs = {
        "v8": {"out": np.dstack([boxes, scores]).transpose(0, 2, 1)},
        "v5": {"out": np.dstack([boxes, objectness, scores / 0.9])},
        "ssd": {"scores": np.dstack([objectness, scores]), "boxes": corners},
    }[kind]
    outputs = {name: array[:, None] for name, array in outputs.items()}
    score = scored(None, tmp_path / "set", outputs, (1, 3, 64, 64), **READING)
    assert 0.02 < score.value == pytest.approx(by_pycocotools(record, rows)[0])


def coco(**annotation):
    annotations = [{"image_id": 1, "category_id": 1, "bbox": [1, 1, 5, 5]} | annotation]
    images = [{"id": 1, "file_name": "a.png"}]
    return json.dumps({"images": images, "annotations": annotations, "categories": [{"id": 1}]})


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "0 0.5 0.5 0.1 0.1\n0 12 8 4 4", "line 2: its coordinates are not from 0 to 1"),
        ("a.txt", "0 0.5 0.5 0.1", "line 1: it has 4 numbers"),
        ("a.txt", "0,0.5,0.5,0.1,0.1", "is not numbers"),
        ("a.xml", "<annotation><object><bndbox>", "not plain XML"),
        ("a.xml", "<a><object><name>cat</name><bndbox></bndbox></object></a>", "object 1 needs"),
        ("c.json", coco()[:-5], "not JSON"),
        ("c.json", coco(bbox=[1, 2, 3]), "annotations.0.bbox"),
        ("c.json", coco(category_id=7), "category 7"),
        ("c.json", coco(image_id=7), "image 7"),
        ("c.json", coco().replace("a.png", "b.png"), 'does not list "a.png"'),
    ],
)
def test_bad_boxes_name_the_file_and_the_cause(tmp_path, name, text, cause):
    save_image(tmp_path / "a.png", np.zeros((16, 24, 3)))
    (tmp_path / name).write_text(text)
    with pytest.raises(DataError, match=f'"{name}".*{cause}'):
        scored(None, tmp_path, np.zeros((1, 1, 2, 6)), INPUT, **READING)


def test_a_compiled_detector_is_scored_with_and_without_labels(cases, tmp_path):
    random = np.random.default_rng(0)
    pixels = random.integers(256, size=(3, 96, 96, 3))
    model = cases / "modern" / "yolo_nms.onnx"
    bundle = edgesmith.compile(model)
    options = DataOptions(scale=1 / 255)
    for at, image in enumerate(pixels):
        save_image(tmp_path / f"{at}.png", image)
    assert edgesmith.evaluate(bundle, tmp_path, options).score.value == pytest.approx(1)
    for at, image in enumerate(pixels):
        (rows,) = bundle.run({"x": np.float32(image / 255).transpose(2, 0, 1)[None]}).values()
        lines = [
            f"{label:.0f} {(x1 + x2) / 192} {(y1 + y2) / 192} {(x2 - x1) / 96} {(y2 - y1) / 96}"
            for x1, y1, x2, y2, _, label in rows.tolist()
            if x2 > x1 and y2 > y1
        ]
        (tmp_path / f"{at}.txt").write_text("\n".join(lines))
    # Its weights are random, so some of its boxes are empty, and count as false.
    score = edgesmith.evaluate(bundle, tmp_path, options).score
    assert score.metric == "map" and 0.05 < score.value < 1
    reading = {"calibration": tmp_path, "validation": tmp_path, "data_options": options}
    compared = edgesmith.compile(model, quantize="int8", **reading).report.quantisation.score
    assert compared.float_score.value == pytest.approx(score.value, abs=0.01)


def test_boxes_scores_and_labels_of_sizes_that_depend_on_the_image(tmp_path):
    """A box is found where the mean of its colour is high."""
    net = Net(tmp_path)
    means = net.op("ReduceMean", net.input(*INPUT), axes=[0, 2, 3], keepdims=0)
    found = net.op("Reshape", net.op("NonZero", net.op("Greater", means, 0.5)), [-1])
    for values in ([[0.0, 0, 12, 8], [12, 8, 24, 16], [0, 8, 12, 16]], [1, 2, 3], means):
        net.out("Gather", values, found)
    folder = tmp_path / "set"
    save_image(folder / "a.png", np.full((32, 48, 3), (200, 0, 0)))
    save_image(folder / "b.png", np.full((32, 48, 3), (0, 200, 0)))
    (folder / "a.txt").write_text("0 0.25 0.25 0.5 0.5")
    (folder / "b.txt").write_text("1 0.75 0.75 0.5 0.5\n2 0.25 0.75 0.5 0.5")
    model, options = net.load(), DataOptions(scale=1 / 255, resize="stretch")
    bundle = edgesmith.compile(model)
    assert edgesmith.evaluate(bundle, folder, options).score.value == pytest.approx(2 / 3)
    assert edgesmith.evaluate(bundle, folder, options, metric="agreement", model=model).score.value == 1


def test_tflites_four_outputs_agree_with_the_float_model(cases):
    bundle = edgesmith.compile(cases / "modern" / "ssd_head.tflite")
    score = edgesmith.evaluate(bundle, np.random.default_rng(0).normal(size=(5, 32, 4)).astype("f")).score
    assert ("mAP" in score.title, score.value) == (True, 1)


def test_mask_files_follow_a_crop_and_a_coarse_output_is_enlarged(tmp_path):
    random = np.random.default_rng(0)
    masks, scores = random.integers(3, size=(4, 16, 48)), random.normal(size=(4, 1, 3, 8, 12))
    for at, mask in enumerate(masks):
        save_image(tmp_path / "images" / f"{at}.jpg", np.zeros((16, 48, 3)))
        save_image(tmp_path / "masks" / f"{at}.png", mask)
    given = scores.argmax(2).repeat(2, axis=2).repeat(2, axis=3)
    expected = jaccard_score(masks[..., 12:36].ravel(), given.ravel(), average="macro")
    assert scored(None, tmp_path, scores, INPUT, resize="crop", scale=1).value == pytest.approx(expected)

    faults = {
        "has the class 9": np.full((16, 48), 9),
        "is 16 x 16 pixels": np.zeros((16, 16)),
        "has colours": random.integers(9, size=(16, 48, 3)),
    }
    for cause, mask in faults.items():
        save_image(tmp_path / "masks" / "2.png", mask)
        with pytest.raises(DataError, match=f'"masks/2.png" {cause}'):
            scored(None, tmp_path, scores, INPUT, **READING)
    (tmp_path / "masks" / "2.png").unlink()
    with pytest.raises(DataError, match=r'"images/2\.jpg" has no mask'):
        scored(None, tmp_path, scores, INPUT, **READING)


def test_folders_named_mask_and_no_mask_stay_classes(tmp_path):
    for name in ("mask", "no_mask"):
        save_image(tmp_path / name / "1.png", np.zeros((16, 24, 3)))
    assert scored(None, tmp_path, np.eye(2)[:, None], INPUT, scale=1).metric == "top-1"
