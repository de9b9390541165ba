"""Writers of annotation tools' files. A shape is a label and an N×2 array of points."""

import json

import numpy as np

SIZE = (96, 72)


def trace_ellipse(centre, radii):
    angles = np.linspace(0, 2 * np.pi, 360, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * radii + centre


DISC_POINTS, CUP_POINTS = trace_ellipse((36, 30), (16, 18)), trace_ellipse((36, 30), (9, 7))
SHAPES = [("disc", DISC_POINTS), ("cup", CUP_POINTS)]


def write_labelme(path, shapes=SHAPES, size=SIZE):
    document = {"shapes": [{"label": label, "points": np.asarray(points).tolist()} for label, points in shapes]}
    if size:
        document |= {"imageWidth": size[0], "imageHeight": size[1]}
    path.write_text(json.dumps(document))
    return path


def write_coco(path, shapes_by_image):
    labels = sorted({label for shapes in shapes_by_image.values() for label, _ in shapes})
    document = {
        "images": [
            {"id": index, "file_name": name, "width": SIZE[0], "height": SIZE[1]}
            for index, name in enumerate(shapes_by_image)
        ],
        "categories": [{"id": index, "name": label} for index, label in enumerate(labels)],
        "annotations": [
            {
                "image_id": index,
                "category_id": labels.index(label),
                "segmentation": shape if isinstance(shape, dict) else [shape.ravel().tolist()],
            }
            for index, shapes in enumerate(shapes_by_image.values())
            for label, shape in shapes
        ],
    }
    path.write_text(json.dumps(document))
    return path


def write_cvat(path, shapes_by_image):
    """A shape may also be the text of an XML element."""

    def format_shape(shape):
        if isinstance(shape, str):
            return shape
        return f'<polygon label="{shape[0]}" points="{";".join(f"{x},{y}" for x, y in shape[1])}"/>'

    images = "".join(
        f'<image name="{name}" width="{SIZE[0]}" height="{SIZE[1]}">{"".join(map(format_shape, shapes))}</image>'
        for name, shapes in shapes_by_image.items()
    )
    path.write_text(f'<?xml version="1.0"?>\n<annotations><version>1.1</version>{images}</annotations>')
    return path


def write_contour(path, points):
    np.savetxt(path, points)
    return path
