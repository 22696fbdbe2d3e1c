"""Where the `edge` command begins: these settings count only before NumPy and pydantic are imported."""

import os


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or each process has an idle thread a core
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # or it searches every installed package
    from edge import cli

    cli.main(prog_name="edge")


if __name__ == "__main__":
    main()
