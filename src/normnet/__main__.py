"""`python -m normnet`."""

from normnet.cli import main

if __name__ == "__main__":
    main()
