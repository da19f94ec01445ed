"""The commands: fit, learn, predict, compare and demo."""

from __future__ import annotations

import os
from contextlib import closing
from typing import Annotated

import typer

import raphson as rp
from raphson.cli import flags
from raphson.cli.arguments import data_file, model_keywords
from raphson.cli.fitting import check_flags, fit_model
from raphson.cli.learning import learner_for
from raphson.cli.output import check_destination, check_picture
from raphson.cli.predicting import predictions
from raphson.cli.results import rendered
from raphson.cli.terminal import FAILED_FIT, fail, reporting, show

DEMO_FORMULA = "vote ~ party + ideology + age + education + income"

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        show(f"raphson {rp.__version__}")
        raise typer.Exit


def _typed(context: typer.Context) -> set[str]:
    """The parameters that are on the command line, even if at their defaults."""
    sources = {name: context.get_parameter_source(name) for name in context.params}
    return {name for name, source in sources.items() if source and source.name == "COMMANDLINE"}


@app.callback()
def options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    """Fit a statistical model to a file: the true optimum, or the reason there is none."""


@app.command()
def fit(
    context: typer.Context,
    file: flags.Data,
    formula: flags.Formula,
    model: flags.ModelKind = flags.Learner.GLM,
    family: flags.Family = "gaussian",
    link: flags.Link = None,
    theta: flags.Theta = None,
    power: flags.Power = None,
    firth: flags.Firth = False,
    covariance: flags.Covariance = "auto",
    loss: flags.Loss = None,
    class_weight: flags.ClassWeight = None,
    hidden: flags.Hidden = None,
    activation: flags.Activation = None,
    early_stopping: flags.EarlyStopping = False,
    select: flags.Select = None,
    criterion: flags.SelectionCriterion = None,
    l1: flags.L1 = 0.0,
    l2: flags.L2 = None,
    standardize: flags.Standardize = False,
    cv: flags.Folds = None,
    l1_ratio: flags.L1Ratio = None,
    cv_rule: flags.CvRule = None,
    cv_groups: flags.CvGroups = None,
    cluster: flags.Cluster = None,
    weights: flags.Weights = None,
    frequency: flags.Frequency = None,
    trials: flags.Trials = None,
    offset: flags.Offset = None,
    exposure: flags.Exposure = None,
    solver: flags.Solver = "auto",
    epochs: flags.Epochs = None,
    batch: flags.Batch = None,
    step: flags.Step = None,
    seed: flags.Seed = None,
    start: flags.Start = None,
    tol: flags.Tol = None,
    max_iter: flags.MaxIter = None,
    threads: flags.Threads = None,
    progress: flags.Progress = None,
    memory: flags.Memory = None,
    scheduler: flags.Scheduler = None,
    exponentiate: flags.Exponentiate = False,
    level: flags.Level = 0.95,
    profile: flags.Profile = False,
    table: flags.Table = None,
    json: flags.Json = False,
    save: flags.Save = None,
    report: flags.Report = None,
    sheet: flags.Sheet = None,
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    no_quotes: flags.NoQuotes = False,
    names: flags.Names = None,
    decimal: flags.DecimalMark = None,
    date_order: flags.DateOrder = None,
    missing: flags.Missing = None,
    format: flags.Format = None,
) -> None:
    """Fit a generalised linear model, a support vector machine or a neural network."""
    with reporting():
        check_flags(context.params, _typed(context))
        if save is not None:
            check_destination(save, [file])
        if report is not None:
            check_picture(report, [file], "--report")
            if save is not None and os.path.realpath(save) == os.path.realpath(report):
                raise ValueError("--save and --report name the same file.")
        outcome = fit_model(context.params)
        failed = outcome.fit.status == "not_converged"
        if save is not None and not failed:
            outcome.fit.save(save)
        show(rendered(outcome, context.params))
        if report is not None:
            from raphson.report import write

            write(
                outcome.fit,
                report,
                exponentiate=exponentiate,
                level=level,
                profile=outcome.profile,
                validation=outcome.validation,
            )
        if failed:
            unsaved = "" if save is None else ", so the model was not saved"
            fail(f"The fit did not converge{unsaved}.", FAILED_FIT)


@app.command()
def learn(
    context: typer.Context,
    file: flags.Data,
    formula: flags.LearntFormula = None,
    family: flags.StreamFamily = "gaussian",
    link: flags.Link = None,
    theta: flags.Theta = None,
    power: flags.Power = None,
    resume: flags.Resume = None,
    l2: flags.L2 = None,
    weights: flags.Weights = None,
    offset: flags.Offset = None,
    exposure: flags.Exposure = None,
    solver: flags.Solver = "auto",
    save: flags.Save = None,
    sheet: flags.Sheet = None,
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    no_quotes: flags.NoQuotes = False,
    names: flags.Names = None,
    decimal: flags.DecimalMark = None,
    date_order: flags.DateOrder = None,
    missing: flags.Missing = None,
    format: flags.Format = None,
) -> None:
    """Learn from a stream or a file of any length, in one pass, and print the summary."""
    from raphson.online.feed import feed

    with reporting():
        if save is not None:
            check_destination(save, [file])
        learner = learner_for(context.params, _typed(context))
        feed(learner, data_file(context.params))
        if not learner.nobs:
            raise rp.DataError("there are no complete rows to learn from.")
        if save is not None:
            learner.save(save)
        show(str(learner.summary()))


@app.command()
def predict(
    context: typer.Context,
    model: flags.Model,
    file: flags.Data,
    output: flags.Output = None,
    kind: flags.PredictionKind = None,
    unseen: flags.UnseenLevel = flags.Unseen.NAN,
    memory: flags.Memory = None,
    sheet: flags.Sheet = None,
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    no_quotes: flags.NoQuotes = False,
    names: flags.Names = None,
    decimal: flags.DecimalMark = None,
    date_order: flags.DateOrder = None,
    missing: flags.Missing = None,
    format: flags.Format = None,
) -> None:
    """Predict from a saved model, as CSV with one row for each row of the file."""
    from raphson.runtime import atomic_writer

    with reporting():
        destination = None if output == "-" else output
        if destination is not None:
            check_destination(destination, [model, file])
        with closing(predictions(rp.load(model), context.params)) as pieces:
            if destination is None:
                for piece in pieces:
                    show(piece, end="")
            else:
                with atomic_writer(destination) as stream:
                    stream.writelines(pieces)


@app.command()
def compare(
    context: typer.Context,
    file: flags.Data,
    formula: flags.Formula,
    family: flags.Family = "gaussian",
    link: flags.Link = None,
    theta: flags.Theta = None,
    power: flags.Power = None,
    l2: flags.L2 = None,
    weights: flags.Weights = None,
    frequency: flags.Frequency = None,
    trials: flags.Trials = None,
    offset: flags.Offset = None,
    exposure: flags.Exposure = None,
    max_iter: flags.MaxIter = None,
    plot: flags.Plot = None,
    sheet: flags.Sheet = None,
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    no_quotes: flags.NoQuotes = False,
    names: flags.Names = None,
    decimal: flags.DecimalMark = None,
    date_order: flags.DateOrder = None,
    missing: flags.Missing = None,
    format: flags.Format = None,
) -> None:
    """Race the solvers on one model: iterations, passes over the data, time and gap."""
    with reporting():
        if plot is not None:
            check_picture(plot, [file], "--plot")
        keywords = model_keywords(context.params)
        model = rp.glm(formula, data_file(context.params), l2=l2 or 0.0, **keywords)
        race = rp.compare(model, max_iter=max_iter)
        show(str(race))
        if plot is not None:
            rp.plots.race(race.results).savefig(plot, dpi=150)


@app.command()
def demo() -> None:
    """Fit a logistic model to a real survey that ships with raphson."""
    from raphson.datasets import anes96

    with reporting():
        show(
            "Who meant to vote for Dole rather than Clinton? 944 respondents to the 1996\n"
            "American National Election Study (public domain).\n"
        )
        show(str(rp.glm(DEMO_FORMULA, anes96(), family="binomial").summary()))
        show(
            "\nTo fit a model to your own file:\n\n"
            '    raphson fit your.csv "outcome ~ x1 + x2" --family binomial\n\n'
            "raphson fit --help lists the other families and options."
        )
