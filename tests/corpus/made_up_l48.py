"""A made-up corpus in the L48 layout. Each species is a bright band at a height of its own."""

import io
import json

import numpy as np
from PIL import Image


def codes(n_classes):
    """Not in order of name, as the published ones are not."""
    return [f"bir{number:03}" for number in reversed(range(n_classes))]


def picture(species, n_classes, rng, size=(150, 48)):
    pixels = rng.integers(0, 60, size[::-1], dtype=np.uint8)
    for at in species:
        start = rng.integers(size[0] // 2)
        rows = slice(at * size[1] // n_classes, (at + 1) * size[1] // n_classes)
        pixels[rows, start : start + size[0] // 2] += 180
    data = io.BytesIO()
    Image.fromarray(pixels).save(data, "JPEG")
    return data.getvalue()


def asset(number, split, target, possible, observed):
    return {
        "id": number,
        "split": split,
        "target_species_code": target,
        "possible_species_codes": possible,
        "observed_species_codes": observed,
    }


def clip(asset_id, order, names, present=(), absent=(), boxes=None):
    boxes = [(code, "active") for code in present] if boxes is None else boxes
    known = {*present, *absent}
    return {
        "id": 2000 * asset_id + order,
        "asset_id": asset_id,
        "clip_order": order,
        "file_path": f"images/{asset_id}/{order}.jpg",
        "width": 750,
        "height": 236,
        "present_species_codes": list(present),
        "unknown_species_codes": [code for code in names if code not in known],
        "absent_species_codes": list(absent),
        "boxes": [
            {"id": at, "species_code": code, "status": status, "bbox": [0.1, 0.1, 0.5, 0.5]}
            for at, (code, status) in enumerate(boxes)
        ],
    }


def write_tables(root, names, assets, clips, validation):
    root.mkdir(parents=True, exist_ok=True)
    (root / "taxa.csv").write_text("species_code,common_name\n" + "".join(f"{code},Bird\n" for code in names))
    (root / "assets.json").write_text(json.dumps(assets))
    with (root / "clips.json").open("w") as file:
        file.writelines(("," if at else "[") + json.dumps(one) for at, one in enumerate(clips))
        file.write("]")
    np.save(root / "val_split.npy", np.array(validation, dtype=np.int64))


def write_image(root, one, data):
    (path := root / one["file_path"]).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def write_l48(root, n_classes=6, per_class=10, n_clips=6, labelled=0.8, image=picture):
    """The last fifth of the assets test, and a tenth validate. Only clips that are labelled get an image."""
    names, n_assets, rng = codes(n_classes), n_classes * per_class, np.random.default_rng(0)
    assets, singers = [], []
    for number in range(n_assets):
        target = number % n_classes
        others = [int(at) for at in rng.permutation(n_classes) if at != target]
        possible, observed = (
            [names[at] for at in (target, *others[: int(share * n_classes)])] for share in (0.57, 0.2)
        )
        assets.append(
            asset(number, "train" if number < 0.8 * n_assets else "test", names[target], possible, observed)
        )
        singers.append((target, others[0]))

    def clips():
        for number, own in enumerate(assets):
            impossible = sorted({*names} - {*own["possible_species_codes"]})
            for order in range(n_clips):
                if rng.random() > labelled:
                    yield clip(number, order, names, absent=impossible)
                    continue
                heard = [
                    at for at, share in zip(singers[number], (0.75, 0.4), strict=True) if rng.random() < share
                ]
                present, unknown_bird = [names[at] for at in heard], rng.random() < 0.1
                absent = impossible if unknown_bird else [code for code in names if code not in present]
                boxes = [(code, "active") for code in present + ["unknown"] * unknown_bird]
                one = clip(number, order, names, present, absent, boxes)
                write_image(root, one, image(heard, n_classes, rng))
                yield one

    write_tables(root, names, assets, clips(), [0, *range(n_assets // 10)])
    return root
