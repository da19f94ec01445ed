"""Run the command line as ``python -m raphson``."""

from raphson.cli import main

if __name__ == "__main__":
    main()
