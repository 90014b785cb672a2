"""The `crackgauge` command: loads subcommands on demand, and maps exceptions to a message and an exit status."""

import importlib
import io
import pkgutil
import sys
from typing import Any

import click

from crackgauge.cli import commands
from crackgauge_core.errors import InputError, SetupError
from crackgauge_core.process import configure_process

EXIT_INPUT_ERROR = 1
EXIT_SETUP_ERROR = 2


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in self.list_commands(ctx):
            return None
        return importlib.import_module(f"{commands.__name__}.{name}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, SetupError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(EXIT_SETUP_ERROR if isinstance(error, SetupError) else EXIT_INPUT_ERROR)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="crackgauge")
def main() -> None:
    """Locate road cracks and measure their width in millimetres."""
    configure_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # On Windows, redirected output uses a legacy code page that cannot encode every file name.
        sys.stdout.reconfigure(errors="backslashreplace")
