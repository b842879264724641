"""The runners, by family: the name under which checkpoints store what a runner printed."""

from injectors.checks.runners import java_dotnet, javascript, native, others, python

RUNNERS = {
    **python.RUNNERS,
    **javascript.RUNNERS,
    **native.RUNNERS,
    **java_dotnet.RUNNERS,
    **others.RUNNERS,
}
PROGRAMS = {name: each for runner in RUNNERS.values() for each in runner.programs for name in each.names.split(", ")}
FAMILIES = {each: family for family, runner in RUNNERS.items() for each in runner.programs}
