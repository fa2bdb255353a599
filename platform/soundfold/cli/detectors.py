"""The commands that make a detector and use it."""

from typing import Annotated, Literal

import typer

from soundfold.cli.options import Experiment, Json, Overrides, show

app = typer.Typer()

Model = Annotated[
    str,
    typer.Argument(help="A folder that `train` wrote, a trial's folder, or models:/NAME/VERSION in MLflow."),
]
Trust = Annotated[
    bool, typer.Option("--trust", help="Allow a model that is somebody's own code, and run that code.")
]


@app.command()
def train(
    out: Annotated[str, typer.Option(help="The folder or URL for the model.")],
    experiment: Experiment = None,
    overrides: Overrides = None,
    variant: Annotated[str | None, typer.Option(help="By default the one that the run chose.")] = None,
    ensemble: Annotated[
        bool, typer.Option("--ensemble", help="Train every inner fold, and average them.")
    ] = False,
    recall: Annotated[float | None, typer.Option(help="Set thresholds for this recall, such as 0.9.")] = None,
    fp_per_hour: Annotated[
        float | None, typer.Option(help="Set thresholds for so many false alarms an hour.")
    ] = None,
    register: Annotated[
        str | None, typer.Option(help="Put the model in MLflow's registry under this name.")
    ] = None,
    work: Annotated[
        str | None, typer.Option(help="Where frames and trials stay. By default the run folder.")
    ] = None,
) -> None:
    """Train one detector on all blocks, for a finished run or an experiment."""
    from soundfold.commands.train import train

    train(
        experiment,
        *overrides or (),
        out=out,
        variant=variant,
        ensemble=ensemble,
        recall=recall,
        fp_per_hour=fp_per_hour,
        register=register,
        work=work,
    )


@app.command()
def predict(
    model: Model,
    audio: Annotated[
        list[str],
        typer.Argument(
            metavar="AUDIO... [KEY=VALUE]...", help="Files, folders or URLs; and such as threshold=0.8."
        ),
    ],
    out: Annotated[str, typer.Option(help="The folder or URL for the results. Give it again to resume.")],
    trust: Trust = False,
) -> None:
    """Find the calls in recordings, from one file to a whole archive."""
    from soundfold.commands.predict import predict

    predict(model, *audio, out=out, trust=trust)


@app.command()
def score(
    truth: Annotated[str, typer.Argument(help="A table of calls, or a folder of them in any layout.")],
    detections: Annotated[
        str, typer.Argument(help="Any detector's table or folder, or what `predict` wrote.")
    ],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[KEY=VALUE]...", help="How to read them, such as detections.columns.score=Conf."
        ),
    ] = None,
    rule: Annotated[
        Literal["boxes", "time", "biodcase"], typer.Option(help="How a detection matches a call.")
    ] = "boxes",
    iou: Annotated[
        float | None, typer.Option(help="The overlap of a match: 0.5, or 0.3 for biodcase.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(help="A folder for the table and the precision-recall curves.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Score any detector's output against annotations, without audio."""
    from soundfold.commands.score import score

    scoring = score(truth, detections, *overrides or (), rule=rule, iou=iou, out=out)
    show(scoring.by_class, lambda _: scoring.text(), as_json)


@app.command()
def explain(
    sources: Annotated[
        list[str], typer.Argument(metavar="RUN | MODEL...", help="A finished run, or models.")
    ],
    out: Annotated[
        str | None, typer.Option(help="The folder for the figures. By default RUN/explain.")
    ] = None,
    window: Annotated[
        list[str] | None, typer.Option(metavar="FILE@START_S", help="A window to show. May be repeated.")
    ] = None,
    variant: Annotated[
        list[str] | None,
        typer.Option(help="A variant to show; the first picks the windows. May be repeated."),
    ] = None,
    class_name: Annotated[str | None, typer.Option("--class", help="By default the first.")] = None,
    block: Annotated[str | None, typer.Option(help="The test block whose models are explained.")] = None,
    top: Annotated[int, typer.Option(help="How many hits, false alarms and misses.")] = 4,
    embeddings: Annotated[int, typer.Option(help="How many windows to embed; 0 for none.")] = 2000,
    trust: Trust = False,
) -> None:
    """Show what a model looks at, and whether its embeddings give the site away."""
    from soundfold.commands.explain import explain

    explain(
        *sources,
        out=out,
        windows=window or (),
        variants=variant or (),
        class_name=class_name,
        block=block,
        top=top,
        embeddings=embeddings,
        trust=trust,
    )


@app.command()
def stress(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A finished run.")],
    out: Annotated[
        str | None, typer.Option(help="The folder for the results. By default RUN/stress.")
    ] = None,
    variant: Annotated[list[str] | None, typer.Option(help="A variant to test. May be repeated.")] = None,
    block: Annotated[str | None, typer.Option(help="The one test block to use.")] = None,
    noise_db: Annotated[
        list[float] | None,
        typer.Option(help="A level of added noise, over the recording's own. May be repeated."),
    ] = None,
    windows: Annotated[int, typer.Option(help="About how many windows of each block to score.")] = 5000,
    trust: Trust = False,
) -> None:
    """Score held-out audio under other sites' noise, and by the calls' loudness and length."""
    from soundfold.commands.stress import NOISE_DB, stress

    stress(
        run,
        out=out,
        variants=variant or (),
        block=block,
        noise_db=noise_db or NOISE_DB,
        windows=windows,
        trust=trust,
    )


@app.command()
def export(
    model: Model,
    out: Annotated[str, typer.Option(help="The file to write, such as detector.onnx.")],
    trust: Trust = False,
) -> None:
    """Write a detector as ONNX, from a waveform to its windows' scores."""
    from soundfold.commands.export import export

    export(model, out=out, trust=trust)
