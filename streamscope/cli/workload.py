"""`streamscope workload`: real GPU programs to record, each in several variants."""

from dataclasses import asdict

import click

from streamscope.cli.output import json_option, print_json, warn


@click.group("workload")
def command() -> None:
    """Run an example GPU program, to record and compare its variants."""


@command.command(context_settings={"show_default": True})
@click.option(
    "--variant",
    type=click.Choice(["serial", "streams", "pooled"], case_sensitive=False),
    default="serial",
    help="One stream; a stream per layer; or those streams with memory reserved beforehand.",
)
@click.option("--tracks", type=click.IntRange(1, 100_000), default=40_000, help="Particles per timeframe.")
@click.option("--timeframes", type=click.IntRange(1, 200), default=4, help="Timeframes after the warm-up.")
@click.option("--seed", type=click.IntRange(min=0), default=1, help="Seed of the generated hits.")
@click.option(
    "--reserve-mib",
    type=click.IntRange(1, 1 << 20),
    help="Memory that pooled reserves. By default, a quarter more than the warm-up used.",
)
@click.option(
    "--verify", is_flag=True, help="Check against NumPy, at a small --tracks; exit 1 if they differ."
)
@json_option
def tracking(
    variant: str,
    tracks: int,
    timeframes: int,
    seed: int,
    reserve_mib: int | None,
    verify: bool,
    as_json: bool,
) -> None:
    """Find particle tracks in a seven-layer silicon detector."""
    from streamscope.workloads.tracking.run import run_tracking

    outcome = run_tracking(
        variant, tracks=tracks, timeframes=timeframes, seed=seed, verify=verify, reserve_mib=reserve_mib
    )
    warn(outcome.warnings)
    if as_json:
        print_json(asdict(outcome))
    else:
        fakes = "n/a" if outcome.fake_percent is None else f"{outcome.fake_percent:.2f}%"
        click.echo(
            f"{outcome.variant}: {outcome.tracks_found:,} tracks of {outcome.tracks_generated:,}, "
            f"efficiency {outcome.efficiency_percent:.2f}%, fakes {fakes}, checksum {outcome.checksum}"
        )
        if outcome.matches_reference:
            click.echo("The NumPy reference finds the same tracks.")
    if outcome.matches_reference is False:
        raise click.exceptions.Exit(1)
