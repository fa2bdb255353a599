"""Real detections to review."""

from pathlib import Path

import soundfile

from soundfold.commands.predict import predict


def predicted(run, out):
    """By one of the run's models, in a dated copy of its audio with three recordings a day."""
    for file in Path(run.manifest.corpus.root).glob("*/*.wav"):
        day, hour = divmod(sorted(file.parent.iterdir()).index(file), 3)
        (site := out / "audio" / file.parent.name).mkdir(parents=True, exist_ok=True)
        soundfile.write(site / f"<i>_2024030{day + 1}_0{hour}0000.wav", *soundfile.read(file), "FLOAT")
    model = run.path("trials", run.trials["trial"].iloc[-1])
    return predict(model, out / "audio", "cluster.ray=false", out=out / "found"), model
