"""YOLOv4 and YOLOv4-tiny as Darknet's layer lists, with random weights in its file format."""

import struct

import numpy as np


class Net:
    """Writes a .cfg layer by layer, and draws each convolution's weights as it goes."""

    def __init__(self, n_outputs=255):
        self.text = "[net]\nwidth=96\nheight=64\nchannels=3\n"
        self.channels, self.numbers, self.before_heads = [], [], []
        self._rng, self._n_outputs = np.random.default_rng(0), n_outputs

    def weights(self, n_layers=None, minor=2):
        header = struct.pack("<iiiq" if minor >= 2 else "<iiii", 0, minor, 5, 32_032_000)
        parts = [part for layer, part in self.numbers if n_layers is None or layer < n_layers]
        return header + np.concatenate(parts).astype("<f4").tobytes()

    def layer(self, kind, channels=None, **options):
        self.text += f"\n[{kind}]\n" + "".join(f"{key}={value}\n" for key, value in options.items())
        self.channels.append(channels or self.channels[-1])
        return len(self.channels) - 1

    def conv(self, filters, size, stride=1, activation="leaky"):
        rng, inputs = self._rng, size * size * (self.channels[-1] if self.channels else 3)
        parts, norm = [rng.normal(0, 0.2, filters)], {}
        if activation != "linear":
            parts += [
                rng.uniform(0.7, 1.3, filters),
                rng.normal(0, 0.2, filters),
                rng.uniform(0.7, 1.3, filters),
            ]
            norm = {"batch_normalize": 1}
        parts.append((rng.random(filters * inputs, np.float32) - 0.5) * np.float32(4 / inputs**0.5))
        self.numbers += [(len(self.channels), part.astype(np.float32)) for part in parts]
        options = {"filters": filters, "size": size, "stride": stride, "pad": 1, "activation": activation}
        return self.layer("convolutional", filters, **norm, **options)

    def route(self, *layers):
        return self.layer("route", sum(self.channels[at] for at in layers), layers=",".join(map(str, layers)))

    def head(self, filters):
        self.before_heads.append(self.conv(filters, 3))
        self.conv(self._n_outputs, 1, activation="linear")
        self.layer("yolo", mask="0,1,2", anchors="10,14,23,27,37,58", classes=self._n_outputs // 3 - 5, num=3)

    def five(self, filters):
        return [self.conv(filters * (1 + at % 2), 1 + 2 * (at % 2)) for at in range(5)][-1]


def yolov4_tiny(**options):
    net = Net(**options)
    net.conv(32, 3, 2), net.conv(64, 3, 2)
    for filters in (64, 128, 256):
        entry = net.conv(filters, 3)
        net.layer("route", filters // 2, layers=-1, groups=2, group_id=1)
        first, second = net.conv(filters // 2, 3), net.conv(filters // 2, 3)
        net.route(second, first)
        joined = net.conv(filters, 1)
        net.route(entry, joined)
        net.layer("maxpool", size=2, stride=2)
    net.conv(512, 3)
    reduced = net.conv(256, 1)
    net.head(512)
    net.route(reduced), net.conv(128, 1)
    net.route(net.layer("upsample", stride=2), joined)
    net.head(256)
    assert joined == 23  # As the published file numbers it.
    return net


def yolov4():
    net, stages = Net(), []
    net.conv(32, 3, activation="mish")
    for filters, depth in ((64, 1), (128, 2), (256, 8), (512, 8), (1024, 4)):
        way = max(filters // 2, 64)
        down = net.conv(filters, 3, 2, "mish")
        short = net.conv(way, 1, activation="mish")
        net.route(down), net.conv(way, 1, activation="mish")
        for _ in range(depth):
            net.conv(filters // 2, 1, activation="mish"), net.conv(way, 3, activation="mish")
            net.layer("shortcut", **{"from": -3}, activation="linear")
        net.route(net.conv(way, 1, activation="mish"), short)
        stages.append(net.conv(filters, 1, activation="mish"))
    assert stages[2:] == [54, 85, 104]  # As the published file numbers them.
    net.conv(512, 1), net.conv(1024, 3)
    pooled = [plain := net.conv(512, 1)]
    for size in (5, 9, 13):
        if size > 5:
            net.route(plain)
        pooled.insert(0, net.layer("maxpool", size=size, stride=1))
    net.route(*pooled), net.conv(512, 1), net.conv(1024, 3)
    kept = [net.conv(512, 1)]
    for filters, stage in ((256, stages[3]), (128, stages[2])):
        net.conv(filters, 1)
        enlarged = net.layer("upsample", stride=2)
        net.route(stage)
        net.route(net.conv(filters, 1), enlarged)
        kept.append(last := net.five(filters))
    net.head(256)
    for filters, earlier in ((256, kept[1]), (512, kept[0])):
        net.route(last)
        net.route(net.conv(filters, 3, 2), earlier)
        last = net.five(filters)
        net.head(2 * filters)
    return net
