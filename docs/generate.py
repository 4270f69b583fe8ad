"""Write the files of the manual that follow from the code: python docs/generate.py."""

from collections.abc import Iterator
from pathlib import Path

import click

from limitflow.cli.commands import all_commands
from limitflow.workflow.schema import schema

INTRODUCTION = """# Options

`python docs/generate.py` writes this page from the functions' signatures and docstrings.
The *keyword* is an option's name in Python and, where it applies, in [analysis.yaml](analysis-yaml.md).
A repeatable option takes a list there, and a `NAME=...` option a dict.
[Commands](commands.md) says what each command does.

| Option | Keyword | Commands | Meaning |
|---|---|---|---|
"""


def commands(group: click.Group) -> Iterator[tuple[str, click.Command]]:
    """Yield every command with the name of its outermost group, such as `count`."""
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        inner = commands(command) if isinstance(command, click.Group) else [(name, command)]
        yield from ((name, leaf) for _, leaf in inner)


def options_page() -> str:
    users: dict[tuple[str, str, str], dict[str, None]] = {}
    for name, command in commands(all_commands()):
        for option in command.params:
            if isinstance(option, click.Option):
                usage = ", ".join(reversed(option.opts)) + (f" {option.metavar}" if option.metavar else "")
                users.setdefault((usage, option.name, option.help), {})[name] = None
    with_model = next(names for (_, keyword, _), names in users.items() if keyword == "poi")

    rows = []
    for (usage, keyword, meaning), names in sorted(users.items()):
        listed = list(names)
        if len(missing := [name for name in with_model if name not in names]) <= 1:
            others = [name for name in names if name not in with_model]
            listed = [*others, " but ".join(["all with a MODEL", *missing])]
        cells = (f"`{usage}`", f"`{keyword}`", ", ".join(listed), meaning)
        rows.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n")
    return INTRODUCTION + "".join(rows)


def generated() -> dict[Path, str]:
    docs = Path(__file__).parent
    return {docs / "options.md": options_page(), docs / "analysis.schema.json": schema() + "\n"}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
