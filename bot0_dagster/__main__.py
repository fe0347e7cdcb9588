"""The `bot0` program."""

import gc


def main() -> None:
    # Imports create no garbage, and collecting during them would take a fifth of a short command's time.
    gc.disable()
    from bot0_dagster.cli.main import main as run_cli
    from bot0_dagster.common.network_environment import ignore_default_netrc

    gc.freeze()
    gc.enable()
    ignore_default_netrc()
    run_cli()


if __name__ == "__main__":
    main()
